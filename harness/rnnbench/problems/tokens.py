"""The one grammar of cases' and workloads' tokens. It may be added to, and never changed."""

import re
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import Any

from rnnops import Activation, InputError
from rnnops.options import ACTIVATIONS
from rnnops.rnn import Direction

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
    SHORT_SOME_ZERO = "zeroshort"
    ALL_ZERO = "idle"

    @property
    def has_zero(self) -> bool:
        return self in (Lengths.SOME_ZERO, Lengths.SHORT_SOME_ZERO, Lengths.ALL_ZERO)


class Values(StrEnum):
    USUAL = ""
    STRONG = "strong"  # recurrent weights three times the usual
    CHAOTIC = "chaotic"  # ten times
    SATURATED = "saturated"  # pre-activations in the tails
    HUGE = "huge"  # pre-activations in the hundreds, and a cell state of 50
    MEMORY = "memory"  # gates that keep the state for many steps
    COUNTING = "counting"  # an LSTM's gates that let its cell state grow by nearly 1 a step
    SILENCE = "silence"  # zero input after the first step
    FIRM = "firm"  # each unit well to one side of zero, and so of ReLU's kink
    NAN = "nan"  # in one valid step of one row
    INFINITE = "inf"
    NAN_PADDING = "nanpad"  # in x and dy, past each row's length


SOAK_CALLS, CONCURRENT_CALLS = 1100, 100


class Check(StrEnum):
    FORWARD = ""
    REPEAT = "repeat"
    AFTER_LARGER = "resized"
    AFTER_LONGER = "prolonged"
    OTHER_WEIGHTS = "reweighted"
    STRIDED = "strided"
    CHUNKS = "chunks"
    ROWS = "rows"
    THREADS = "threads"
    RESTARTS = "restarts"
    GUARDED = "guarded"
    BATCH_FIRST = "batchfirst"
    TILED = "tiled"
    SOAK = "soak"
    CONCURRENT = "concurrent"
    GRADIENTS = "grad"
    DY_ONLY = "grad.dy"
    STRIDED_GRADIENTS = "grad.strided"
    THREADED_GRADIENTS = "grad.threads"
    PULLBACK_TWICE = "grad.twice"
    LIVE_PULLBACKS = "grad.live"
    THEN_EVALUATE = "grad.eval"
    OWN_MASK = "grad.mask"
    GUARDED_GRADIENTS = "grad.guarded"
    BATCH_FIRST_GRADIENTS = "grad.batchfirst"
    TILED_GRADIENTS = "grad.tiled"
    SOAK_GRADIENTS = "grad.soak"
    CONCURRENT_GRADIENTS = "grad.concurrent"

    @property
    def trains(self) -> bool:
        return self.startswith("grad")

    @property
    def manner(self) -> str:
        """What a check and its twin for gradients have in common."""
        return self.removeprefix("grad.")

    @property
    def plain(self) -> "Check":
        """One ordinary call, for gradients if this check is."""
        return Check.GRADIENTS if self.trains else Check.FORWARD


@dataclass(frozen=True)
class Recipe:
    """What a token says, whether or not it makes sense. A new field defaults to today's meaning."""

    cell: str
    steps: int
    batch: int
    inputs: int  # 0 if the input is projected, since its width then follows from the cell
    hidden: int
    layers: int = 1
    direction: Direction = "forward"
    heads: int = 1
    projected: bool = False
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

    @property
    def token(self) -> str:
        """As a case spells it."""
        return "-".join([self.cell, "".join(self.size_words()), *self.option_words().values()])

    def size_words(self) -> list[str]:
        sizes = {letter: getattr(self, name) for letter, name in _SIZES.items()}
        lacking = "i" if self.projected and not self.inputs else ""
        return [f"{letter}{size}" for letter, size in sizes.items() if letter != lacking]

    def option_words(self) -> dict[str, str]:
        """By field, in their canonical order."""
        return {name: _word(name, value) for name, value in self.options().items()}

    def options(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        chosen = {name: getattr(self, name) for name in DEFAULTS}
        return {name: value for name, value in chosen.items() if value != DEFAULTS[name]}

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def features(self) -> tuple[str, ...]:
        """Words for what the case exercises. Known-failures files and the report select by them."""
        present = {
            self.cell: True,
            self.direction: self.direction != "forward",
            "stacked": self.layers > 1,
            "heads": self.heads > 1,
            "projected-input": self.projected,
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
            "zero-length": self.lengths.has_zero,
            "no-steps": not self.steps,
            "empty-batch": not self.batch,
            "long": self.steps >= 100,
            "large": max(self.inputs, self.hidden) >= 100 or self.batch >= 30,
            "gradients": self.check.trains,
            self.values.name.lower().replace("_", "-"): self.values,
            self.check.name.lower().replace("_", "-"): self.check,
        }
        return tuple(feature for feature, there in present.items() if there)


DEFAULTS: dict[str, Any] = {field.name: field.default for field in fields(Recipe)[5:]}

# Workloads name the plain cell by its activation.
CELL_ALIASES: dict[str, tuple[str, tuple[str, ...]]] = {
    "tanh": ("vanilla", ()),
    "relu": ("vanilla", ("relu",)),
}
# Each word that sets one field to one value.
_WORDS: dict[str, tuple[str, Any]] = {
    "rev": ("direction", "reverse"),
    "bi": ("direction", "bidirectional"),
    "noih": ("projected", True),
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
_SYNONYMS = {
    "bidirectional": "bi",
    "reverse": "rev",
    **dict.fromkeys(("train", "training"), Check.GRADIENTS),
    **dict.fromkeys(("stream", "streaming"), Check.CHUNKS),
}
_SIZES = {"t": "steps", "n": "batch", "i": "inputs", "h": "hidden"}
_NUMBERS = {
    "l": "layers",
    "heads": "heads",
    "proj": "projection",
    "drop": "dropout_percent",
    "s": "seed",
}
_LISTS = {"act": "activations", "revact": "reverse_activations"}
_SIZE = "[tnihl][0-9]{1,20}"
_NAMES = "|".join(sorted(NAMED_ACTIVATIONS, key=len, reverse=True))
# An activation's name may hold a separator.
_WORD = re.compile(rf"(?:rev)?act(?:\.(?:{_NAMES}))+(?![^-\s,_])|[^-\s,_]+")
_EXAMPLE = "lstm-t100-n4-i64-h128 or lstm-t5n3i4h6-l2-bi-ragged"


def read_token(text: str) -> Recipe:
    """Capitals, separators and the order of all but the cell are free."""
    cell, *words = _WORD.findall(re.sub(" ?= ?", "", text.lower())) or [""]
    while words and not _settings(words[0]) and f"_{words[0]}" in text.lower().partition("-")[0]:
        cell += words.pop(0)  # as in my_cell
    chosen: dict[str, Any] = {}
    for word in dict.fromkeys(words):
        if not (settings := _settings(word)):
            known = [*_WORDS, *_SYNONYMS, *(f"{each}N" for each in _SIZES | _NUMBERS)]
            known += [f"{each}.NAME" for each in _LISTS]
            raise _bad(text, f"{word!r} is unknown", f"one of {', '.join(known)}")
        for name, value in settings:
            if chosen.setdefault(name, value) != value:
                raise _bad(text, f"{word!r} contradicts an earlier word about the {name}")
    if chosen.get("projected"):
        chosen.setdefault("inputs", 0)
    if missing := [f"{letter} ({name})" for letter, name in _SIZES.items() if name not in chosen]:
        raise _bad(text, f"it lacks {', '.join(missing)}")
    if cell in CELL_ALIASES:
        if "activations" in chosen:
            raise _bad(text, f"{cell} names the activation already", "vanilla with act.NAME")
        cell, chosen["activations"] = CELL_ALIASES[cell]
    return Recipe(cell, **chosen)


def _settings(word: str) -> list[tuple[str, Any]]:
    """The fields that a word sets, and their values. Sizes may stand together, as in t5n3i4h6."""
    word = _SYNONYMS.get(word, word)
    prefix, *names = word.split(".")
    if word in _WORDS:
        return [_WORDS[word]]
    if prefix in _LISTS and names:
        return [(_LISTS[prefix], tuple(names))]
    if re.fullmatch(f"(?:{_SIZE})+|(?:{'|'.join(_NUMBERS)})[0-9]{{1,20}}", word):
        numbers = re.findall("([a-z]+)([0-9]+)", word)
        return [((_SIZES | _NUMBERS)[key], int(number)) for key, number in numbers]
    return []


def _word(name: str, value: Any) -> str:
    for prefix, field in (_NUMBERS | _LISTS).items():
        if field == name:
            return ".".join([prefix, *value]) if prefix in _LISTS else f"{prefix}{value}"
    return next((word for word, meant in _WORDS.items() if meant == (name, value)), str(value))


def _bad(text: str, why: str, expected: str = f"a token such as {_EXAMPLE}") -> InputError:
    return InputError(f"the token is {text!r}, but {why}; expected {expected}")
