"""The workloads: their tokens, and the one table of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from rnnops import RNN, Cell, GRUCell, InputError, LSTMCell, VanillaCell
from rnnops.arrays import Array
from rnnops.options import RELU
from rnnops.rnn import Direction

# A token keeps its meaning for good: these may be added to, and never changed.
_CELLS: dict[str, Cell] = {
    "lstm": LSTMCell(),
    "gru": GRUCell(),
    "tanh": VanillaCell(),
    "relu": VanillaCell(RELU),
}
_SIZES = {"t": "steps", "n": "batch", "i": "inputs", "h": "hidden units", "l": "layers"}
_FLAGS = ("bi", "train")
_EXAMPLE = "lstm-t100-n4-i64-h128, to which -l2, -bi and -train may be added"

MAX_VALUES = 500_000_000  # weights and pre-activations of one workload, checked in float64
MAX_LAYER_STEPS = 1_000_000

_TABLE = {
    "latency": {
        "lstm-t1-n1-i128-h128": "Silero VAD, streaming",
        "gru-t1-n1-i256-h256-l2": "speech enhancement, streaming",
        "gru-t1000-n1-i24-h24": "audio effects",
        "lstm-t100-n1-i64-h64": "keyword spotting",
        "gru-t100-n1-i64-h128-bi": "tagging",
        "lstm-t150-n1-i256-h256": "DeepBench",
        "lstm-t25-n1-i512-h512": "DeepBench",
        "lstm-t25-n2-i1024-h1024": "DeepBench",
        "lstm-t100-n1-i640-h256-bi": "text to speech",
    },
    "batched": {
        "lstm-t150-n4-i256-h256": "DeepBench",
        "lstm-t25-n4-i512-h512": "DeepBench",
        "gru-t100-n4-i512-h512": "speech recognition",
        "lstm-t160-n8-i40-h256-l3": "speaker encoder",
        "lstm-t40-n16-i288-h48-l2-bi": "OCR",
        "gru-t50-n32-i128-h128": "time series",
        "lstm-t100-n64-i125-h320": "speech recognition",
        "gru-t35-n20-i650-h650-l2": "language model",
    },
    "training": {
        "lstm-t100-n64-i125-h320-train": "speech recognition",
        "lstm-t35-n20-i200-h200-l2-train": "language model",
        "lstm-t150-n16-i256-h256-train": "DeepBench",
        "gru-t35-n20-i650-h650-l2-train": "language model",
        "gru-t50-n32-i128-h128-train": "time series",
        "gru-t200-n8-i40-h64-l2-bi-train": "small and bidirectional",
        "tanh-t50-n16-i256-h256-train": "vanilla cell",
    },
}
SUITES = tuple(_TABLE)


@dataclass(frozen=True)
class Shape:
    """The sizes of an RNN whose weights are drawn at random."""

    cell: Cell
    inputs: int
    hidden: int
    layers: int
    direction: Direction


@dataclass(frozen=True)
class Workload:
    token: str
    suite: str
    about: str
    steps: int
    batch: int
    training: bool
    model: Shape | RNN = field(compare=False)
    x: Array | None = field(default=None, compare=False)  # a user's own input

    def rnn(self, seed: int) -> RNN:
        if isinstance(shape := self.model, RNN):
            return shape
        sizes = (shape.inputs, shape.hidden, shape.layers)
        return RNN.random(shape.cell, *sizes, direction=shape.direction, seed=seed)


def choose(
    suites: Sequence[str] = (), shapes: Sequence[str] = (), models: Sequence[Workload] = ()
) -> list[Workload]:
    """The workloads that these options name, each once."""
    named = [workload for name in suites for workload in suite(name)]
    named += [parse(token) for token in shapes]
    named += models
    first: dict[str, Workload] = {}
    for workload in named:
        first.setdefault(workload.token, workload)
    return list(first.values())


def suite(name: str) -> list[Workload]:
    if name not in _TABLE:
        raise InputError(f"suite is {name!r}; expected one of {', '.join(SUITES)}")
    return [parse(token, name, about) for token, about in _TABLE[name].items()]


def parse(text: str, suite: str = "", about: str = "") -> Workload:
    """The workload for a token. Case, the order of its sizes and the separators are free."""
    cell, *words = re.split(r"[-\s,_]+", text.strip().lower())
    if cell not in _CELLS:
        raise _bad(text, f"it does not start with one of {', '.join(_CELLS)}")
    sizes = {"l": 1} | _read_sizes(text, [word for word in words if word not in _FLAGS])
    if missing := [f"{key} ({name})" for key, name in _SIZES.items() if key not in sizes]:
        raise _bad(text, f"it lacks {', '.join(missing)}")
    steps, batch, inputs, hidden, layers = (sizes[key] for key in _SIZES)
    direction: Direction = "bidirectional" if "bi" in words else "forward"
    shape = Shape(_CELLS[cell], inputs, hidden, layers, direction)
    check_size(text, shape, steps, batch)
    parts = [f"{key}{sizes[key]}" for key in _SIZES if key != "l" or layers > 1]
    token = "-".join([cell, *parts, *(flag for flag in _FLAGS if flag in words)])
    training = "train" in words
    suite = suite or ("training shapes" if training else "shapes")  # no mean may mix the two
    return Workload(token, suite, about, steps, batch, training, shape)


def _read_sizes(text: str, words: list[str]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for word in words:
        if not re.fullmatch(f"[{''.join(_SIZES)}][1-9][0-9]{{0,17}}", word):
            raise _bad(text, f"{word!r} is no option, nor a letter with a size from 1 up")
        if word[0] in sizes:
            raise _bad(text, f"it gives the {_SIZES[word[0]]} twice")
        sizes[word[0]] = int(word[1:])
    return sizes


def check_size(text: str, shape: Shape, steps: int, batch: int) -> None:
    directions = 2 if shape.direction == "bidirectional" else 1
    rows = shape.layers * directions * len(shape.cell.gates) * shape.hidden
    width = max(shape.inputs, directions * shape.hidden) + shape.hidden
    values = rows * width + steps * batch * (rows + shape.inputs)
    if values > MAX_VALUES:
        raise InputError(f"shape {text!r} holds {values:,} values; the limit is {MAX_VALUES:,}")
    if steps * shape.layers > MAX_LAYER_STEPS:
        raise InputError(f"shape {text!r} has over {MAX_LAYER_STEPS:,} steps in all its layers")


def _bad(text: str, why: str) -> InputError:
    return InputError(f"shape is {text!r}, but {why}; expected a token such as {_EXAMPLE}")
