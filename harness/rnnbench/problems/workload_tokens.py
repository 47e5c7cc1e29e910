"""Which tokens can be timed, and how a workload spells its own."""

from rnnbench.problems.tokens import CELL_ALIASES, Check, Lengths, Recipe, States
from rnnops import InputError

RAGGED, STREAM, TRAIN = "ragged", "stream", "train"

# The fields that say how the RNN is called, and those of their values that a workload has.
_MODES: dict[str, dict[str, str]] = {
    "lengths": {Lengths.RAGGED: RAGGED},
    "check": {Check.CHUNKS: STREAM, Check.GRADIENTS: TRAIN, Check.DY_ONLY: TRAIN},
}
_ONLY_FOR_CASES = ("dropout_percent", "values", "seed")


def mode_of(recipe: Recipe) -> str:
    """RAGGED, STREAM, TRAIN, or nothing for a plain call. InputError if it cannot be timed."""
    words, modes = recipe.option_words(), []
    for name, value in recipe.options().items():
        if value in (own := _MODES.get(name, {})):
            modes.append(own[value])
        elif own or name in _ONLY_FOR_CASES or (name == "states" and value is not States.GIVEN):
            hint = "--seed gives other values" if name == "seed" else "leave it out"
            raise InputError(f"{words[name]!r} has a meaning only for conform; {hint}")
    if min(recipe.steps, recipe.batch) < 1:
        raise InputError("a workload's steps and batch start at 1")
    if len(modes) > 1:
        raise InputError(f"{' and '.join(modes)} exclude each other")
    if STREAM in modes and (recipe.direction != "forward" or recipe.states):
        raise InputError("only a forward RNN streams, and it starts from a zero state")
    return "".join(modes)


def spelling(recipe: Recipe) -> str:
    """The token that results files know the workload by."""
    words = {name: word for name, word in recipe.option_words().items() if name not in _MODES}
    aliases = {meant: alias for alias, meant in CELL_ALIASES.items()}
    if alias := aliases.get((recipe.cell, recipe.activations)):
        words.pop("activations", None)
    parts = [alias or recipe.cell, *recipe.size_words(), *words.values(), mode_of(recipe)]
    return "-".join(filter(None, parts))
