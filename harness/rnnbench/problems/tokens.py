"""The grammar of a workload's token. It may be added to, and never changed."""

import re
from dataclasses import dataclass

from rnnbench.problems.cases import NAMED_ACTIVATIONS, Case
from rnnbench.problems.shapes import Shape
from rnnops import InputError

# Each as the conformance suite spells it, whose words for a cell's options hold here too.
_CELLS = {
    "lstm": ("lstm",),
    "gru": ("gru",),
    "tanh": ("vanilla",),
    "relu": ("vanilla", "act.relu"),
}
_SIZES = {"t": "steps", "n": "batch", "i": "inputs", "h": "hidden units", "l": "layers"}
_OPTIONS = r"bi|rev|nobias|peep|clip|coupled|before|proj[1-9][0-9]{0,8}|act(\.[a-z0-9_]+)+"
_MODES = ("ragged", "stream", "train")
_IN_FULL = {"bidirectional": "bi", "reverse": "rev", "streaming": "stream", "training": "train"}
_SIZE = f"[{''.join(_SIZES)}][1-9][0-9]{{0,17}}"
_NAMES = "|".join(sorted(NAMED_ACTIVATIONS, key=len, reverse=True))
_WORD = re.compile(rf"act(?:\.(?:{_NAMES}))+(?![^-\s,_])|[^-\s,_]+")  # a name may hold a separator
_EXAMPLE = "lstm-t100-n4-i64-h128, to which -l2, -bi and -train may be added"


@dataclass(frozen=True)
class Spelled:
    """What a token says."""

    token: str  # in its canonical spelling
    shape: Shape
    steps: int
    batch: int
    mode: str  # "ragged", "stream", "train", or empty for a plain call


def read_token(text: str) -> Spelled:
    """Case, the order of the sizes and options, and the separators are free."""
    cell, *words = _words(text) or [""]
    if cell not in _CELLS:
        raise _bad(text, f"it does not start with one of {', '.join(_CELLS)}")
    modes = [mode for mode in _MODES if mode in words]
    options = [word for word in dict.fromkeys(words) if re.fullmatch(_OPTIONS, word)]
    sizes = {"l": 1} | _read_sizes(text, [word for word in words if word not in modes + options])
    if missing := [f"{key} ({name})" for key, name in _SIZES.items() if key not in sizes]:
        raise _bad(text, f"it lacks {', '.join(missing)}")
    if len(modes) > 1:
        raise _bad(text, f"{' and '.join(modes)} exclude each other")
    case = _read_options(text, cell, options)
    if modes == ["stream"] and case.direction != "forward":
        raise _bad(text, "only a forward RNN streams")
    steps, batch, inputs, hidden, layers = (sizes[key] for key in _SIZES)
    chosen = (case.direction, case.bias, case.peepholes, case.projection)
    shape = Shape(case.cells()[0], inputs, hidden, layers, *chosen)
    parts = [f"{key}{sizes[key]}" for key in _SIZES if key != "l" or layers > 1]
    parts += [word for word in case.token.split("-") if word in options]
    return Spelled("-".join([cell, *parts, *modes]), shape, steps, batch, "".join(modes))


def _words(text: str) -> list[str]:
    """Sizes may also be written `T=10`, or together, as in a conformance case: `t10n2i4h8`."""
    words: list[str] = []
    for word in _WORD.findall(re.sub(" ?= ?", "", text.lower())):
        together = re.fullmatch(rf"(?:{_SIZE})+", word)
        words += re.findall(_SIZE, word) if together else [_IN_FULL.get(word, word)]
    return words


def _read_options(text: str, cell: str, words: list[str]) -> Case:
    kind, *implied = _CELLS[cell]
    if kind == "vanilla" and any(word.startswith("act.") for word in words):
        raise _bad(text, f"{cell} names the activation already")
    try:
        return Case.parse("-".join([kind, "t1n1i1h1", *implied, *words]))
    except InputError as error:
        raise InputError(f"shape is {text!r}: {str(error).partition(': ')[2]}") from None


def _read_sizes(text: str, words: list[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for word in words:
        if not re.fullmatch(_SIZE, word):
            raise _bad(text, f"{word!r} is no option, nor a letter with a size from 1 up")
        if word[0] in sizes:
            raise _bad(text, f"it gives the {_SIZES[word[0]]} twice")
        sizes[word[0]] = int(word[1:])
    return sizes


def _bad(text: str, why: str) -> InputError:
    return InputError(f"shape is {text!r}, but {why}; expected a token such as {_EXAMPLE}")
