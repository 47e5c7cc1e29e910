"""The token of a model's case: its file and layer, a usual token, and the file's options."""

from collections.abc import Mapping
from urllib.parse import urlencode

from rnnbench.problems.tokens import Recipe, read_token
from rnnops import InputError


def model_token(file: str, layer: str, words: str, options: Mapping[str, str]) -> str:
    return f"{file}:{layer}:{words}" + f"?{urlencode(options)}" * bool(options)


def is_of_model(token: str) -> bool:
    return ":" in token


def words_in(token: str) -> str:
    """Any other token is left whole."""
    return token.rpartition(":")[2].partition("?")[0]


def recipe_in(token: str) -> Recipe | None:
    """None for a token that is no case's, or that is from a later release."""
    try:
        return read_token(words_in(token))
    except InputError:
        return None
