"""A case is a recipe for an RNN, its inputs and a way to call it. Its token spells it out."""

import re
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from rnnops import Activation, Cell, InputError
from rnnops.options import ACTIVATIONS, CELLS, why_no_gradient
from rnnops.rnn import Direction

CLIP = 0.7
MAX_SIZE = 10**11  # multiply-adds; the reference would take minutes
MAX_VALUES = 10**8  # weights and pre-activations, which the reference holds in memory
MAX_CELL_STEPS = 10**5

# A trailing 2 in a token gives an activation these parameters in place of its defaults.
_OTHER_PARAMETERS = {
    "affine": (0.6, 0.2),
    "leaky_relu": (0.3, 0.0),
    "thresholded_relu": (0.25, 0.0),
    "scaled_tanh": (1.4, 0.6),
    "hard_sigmoid": (0.35, 0.4),
    "elu": (0.6, 0.0),
}
NAMED_ACTIVATIONS = {kind: Activation(kind) for kind in ACTIVATIONS} | {
    f"{kind}2": Activation(kind, *parameters) for kind, parameters in _OTHER_PARAMETERS.items()
}


class States(StrEnum):
    OMITTED = ""
    GIVEN = "state"
    H_ONLY = "h0"
    C_ONLY = "c0"


class Lengths(StrEnum):
    OMITTED = ""
    FULL = "full"  # given, and all equal to the steps
    RAGGED = "ragged"  # unsorted, from 1 up to the steps
    SHORT = "short"  # all below the steps
    SOME_ZERO = "zerolen"
    ALL_ZERO = "idle"


class Values(StrEnum):
    USUAL = ""
    STRONG = "strong"  # recurrent weights three times the usual
    CHAOTIC = "chaotic"  # ten times
    SATURATED = "saturated"  # pre-activations in the tails
    HUGE = "huge"  # pre-activations in the hundreds, and a cell state of 50
    MEMORY = "memory"  # gates that keep the state for many steps
    SILENCE = "silence"  # zero input after the first step
    FIRM = "firm"  # each unit well to one side of zero, and so of ReLU's kink
    NAN = "nan"  # in one valid step of one row
    INFINITE = "inf"
    NAN_PADDING = "nanpad"  # in x and dy, past each row's length


class Check(StrEnum):
    FORWARD = ""
    REPEAT = "repeat"
    AFTER_LARGER = "resized"
    OTHER_WEIGHTS = "reweighted"
    STRIDED = "strided"
    CHUNKS = "chunks"
    ROWS = "rows"
    THREADS = "threads"
    RESTARTS = "restarts"
    GRADIENTS = "grad"
    DY_ONLY = "grad.dy"
    STRIDED_GRADIENTS = "grad.strided"
    THREADED_GRADIENTS = "grad.threads"
    PULLBACK_TWICE = "grad.twice"
    LIVE_PULLBACKS = "grad.live"
    THEN_EVALUATE = "grad.eval"

    @property
    def trains(self) -> bool:
        return self.startswith("grad")


# Each word that sets one field to one value.
_WORDS: dict[str, tuple[str, Any]] = {
    "rev": ("direction", "reverse"),
    "bi": ("direction", "bidirectional"),
    "nobias": ("bias", False),
    "peep": ("peepholes", True),
    "clip": ("clip", True),
    "coupled": ("coupled", True),
    "before": ("reset_after", False),
    "shortcut": ("shortcut", True),
    **{
        str(member): (kind.__name__.lower(), member)
        for kind in (States, Lengths, Values, Check)
        for member in kind
        if member
    },
}
_NUMBERS = {"l": "layers", "proj": "projection", "drop": "dropout_percent", "s": "seed"}
_LISTS = {"act": "activations", "revact": "reverse_activations"}
_ONLY_FOR = {
    "peepholes": {"lstm"},
    "projection": {"lstm"},
    "coupled": {"lstm"},
    "reset_after": {"gru"},
    "shortcut": {"darknet"},
    "clip": {"vanilla", "lstm", "gru"},
}


@dataclass(frozen=True)
class Case:
    """Such as lstm-t5n3i4h6-l2-bi-peep-ragged. A new option must default to today's behaviour."""

    cell: str
    steps: int
    batch: int
    inputs: int
    hidden: int
    layers: int = 1
    direction: Direction = "forward"
    bias: bool = True
    peepholes: bool = False
    projection: int = 0
    clip: bool = False
    coupled: bool = False
    reset_after: bool = True
    shortcut: bool = False
    activations: tuple[str, ...] = ()
    reverse_activations: tuple[str, ...] = ()
    dropout_percent: int = 0
    states: States = States.OMITTED
    lengths: Lengths = Lengths.OMITTED
    values: Values = Values.USUAL
    check: Check = Check.FORWARD
    seed: int = 0

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise InputError(f"case {self.token}: {fault}")

    @classmethod
    def parse(cls, token: str) -> "Case":
        head = re.fullmatch(r"(\w+)-t(\d{1,9})n(\d{1,9})i(\d{1,9})h(\d{1,9})((?:-[\w.]+)*)", token)
        if not head:
            raise InputError(f"case is {token!r}; expected a token such as lstm-t5n3i4h6-bi-ragged")
        options: dict[str, Any] = {}
        for word in head[6].split("-")[1:]:
            name, value = _read_word(token, word)
            if name in options:
                raise InputError(f"case {token}: {word!r} contradicts or repeats an earlier word")
            options[name] = value
        steps, batch, inputs, hidden = map(int, head.group(2, 3, 4, 5))
        return cls(head[1], steps, batch, inputs, hidden, **options)

    @property
    def token(self) -> str:
        words = [self.cell, f"t{self.steps}n{self.batch}i{self.inputs}h{self.hidden}"]
        return "-".join(words + [_word(name, value) for name, value in self.options().items()])

    def options(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        chosen = {name: getattr(self, name) for name in DEFAULTS}
        return {name: value for name, value in chosen.items() if value != DEFAULTS[name]}

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def size(self) -> int:
        """The multiply-adds of one forward call, counting an empty input as one step of one row."""
        return max(self.steps * self.batch, 1) * self._weight_count

    @property
    def cell_steps(self) -> int:
        return self.steps * self.layers * self.directions

    @property
    def features(self) -> tuple[str, ...]:
        """Words for what the case exercises. Known-failures files and the report select by them."""
        present = {
            self.cell: True,
            self.direction: self.direction != "forward",
            "stacked": self.layers > 1,
            "no-bias": not self.bias,
            "peepholes": self.peepholes,
            "projection": self.projection,
            "clip": self.clip,
            "coupled": self.coupled,
            "reset-before": not self.reset_after,
            "shortcut": self.shortcut,
            "activations": self.activations,
            "reverse-activations": self.reverse_activations,
            "dropout": self.dropout_percent,
            "initial-state": self.states,
            "lengths": self.lengths,
            "zero-length": self.lengths in (Lengths.SOME_ZERO, Lengths.ALL_ZERO),
            "no-steps": not self.steps,
            "empty-batch": not self.batch,
            "long": self.steps >= 100,
            "large": max(self.inputs, self.hidden) >= 100 or self.batch >= 30,
            "gradients": self.check.trains,
            self.values.name.lower().replace("_", "-"): self.values,
            self.check.name.lower().replace("_", "-"): self.check,
        }
        return tuple(feature for feature, there in present.items() if there)

    def cells(self) -> tuple[Cell, Cell | None]:
        """The cell, and the reverse direction's if it has its own."""
        kind: Any = CELLS[self.cell]
        options = {k: v for k, v in self.options().items() if k in {f.name for f in fields(kind)}}
        if self.clip:
            options["clip"] = CLIP

        def cell(names: tuple[str, ...]) -> Any:
            chosen = zip(kind.activation_options(), names, strict=False)
            return kind(**options, **{option: NAMED_ACTIVATIONS[name] for option, name in chosen})

        own = self.reverse_activations
        return cell(self.activations), cell(own) if own else None

    @property
    def differentiable(self) -> bool:
        return not why_no_gradient(*filter(None, self.cells()))

    @property
    def _weight_count(self) -> int:
        state = self.projection or self.hidden
        columns = self.inputs + state + (self.layers - 1) * (self.directions + 1) * state
        per_unit = len(CELLS[self.cell].gates) * columns + self.layers * self.projection
        return self.directions * self.hidden * per_unit

    def _fault(self) -> str | None:
        if self.cell not in CELLS:
            return f"the cell is {self.cell!r}; expected one of {', '.join(CELLS)}"
        if min(self.inputs, self.hidden, self.layers) < 1 or min(self.steps, self.batch) < 0:
            return "inputs, hidden units and layers start at 1, steps and rows at 0"
        if self.seed < 0 or not 0 <= self.dropout_percent <= 100:
            return "the seed starts at 0, and dropout is a percentage"
        values = max(self.cell_steps, 1) * self.batch * (4 * self.hidden + self.inputs)
        if (
            self.size > MAX_SIZE
            or values + self._weight_count > MAX_VALUES
            or max(self.cell_steps, self.layers) > MAX_CELL_STEPS
        ):
            return (
                f"too large; the limits are {MAX_SIZE:.0e} multiply-adds, {MAX_VALUES:.0e} values "
                f"and {MAX_CELL_STEPS} steps over all layers"
            )
        for option in self.options().keys() & _ONLY_FOR.keys():
            if self.cell not in _ONLY_FOR[option]:
                return f"the {self.cell} cell has no {option} option"
        count = len(CELLS[self.cell].activation_options())
        for names in (self.activations, self.reverse_activations):
            if names and (len(names) != count or not NAMED_ACTIVATIONS.keys() >= set(names)):
                return f"expected {count} activations out of {', '.join(NAMED_ACTIVATIONS)}"
        if self.reverse_activations and self.directions == 1:
            return "only a bidirectional RNN has reverse activations"
        if self.states is States.C_ONLY and self.cell != "lstm":
            return "only an LSTM has a cell state"
        if self.check in (Check.CHUNKS, Check.RESTARTS) and self.direction != "forward":
            return "only a forward RNN can be run in pieces"
        if self.check in (Check.CHUNKS, Check.RESTARTS, Check.ROWS) and not self.steps * self.batch:
            return "an empty input cannot be cut into pieces"
        if self.check.trains and not self.differentiable:
            return "the reference has no gradients for this cell"
        return None


DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Case)[5:]}


def _word(name: str, value: Any) -> str:
    for prefix, field in (_NUMBERS | _LISTS).items():
        if field == name:
            return ".".join([prefix, *value]) if prefix in _LISTS else f"{prefix}{value}"
    return next((word for word, meant in _WORDS.items() if meant == (name, value)), str(value))


def _read_word(token: str, word: str) -> tuple[str, Any]:
    prefix, *names = word.split(".")
    number = re.fullmatch(r"([a-z]+)(\d{1,20})", word)
    if word in _WORDS:
        return _WORDS[word]
    if prefix in _LISTS and names:
        return _LISTS[prefix], tuple(names)
    if number and number[1] in _NUMBERS:
        return _NUMBERS[number[1]], int(number[2])
    known = [*_WORDS, *(f"{each}N" for each in _NUMBERS), *(f"{each}.NAME" for each in _LISTS)]
    raise InputError(f"case {token}: {word!r} is unknown; expected one of {', '.join(known)}")
