"""The cells and their options: everything about a recurrence except its weights."""

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import ClassVar, TypeAlias

from rnnops.errors import InputError

# Each kind with its default (alpha, beta), in the order of `Kind` in cells/activations.h.
ACTIVATIONS: dict[str, tuple[float, float]] = {
    "sigmoid": (0.0, 0.0),
    "tanh": (0.0, 0.0),
    "relu": (0.0, 0.0),
    "affine": (1.0, 0.0),
    "leaky_relu": (0.01, 0.0),
    "thresholded_relu": (1.0, 0.0),
    "scaled_tanh": (1.0, 1.0),
    "hard_sigmoid": (0.2, 0.5),
    "elu": (1.0, 0.0),
    "softsign": (0.0, 0.0),
    "softplus": (0.0, 0.0),
    "selu": (1.6732, 1.0507),
    "hardtan": (0.0, 0.0),
    "ramp": (0.0, 0.0),
    "lhtan": (0.0, 0.0),
    "plse": (0.0, 0.0),
    "stair": (0.0, 0.0),
}
DIFFERENTIABLE = ("sigmoid", "tanh", "relu")


def _is_finite(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(value)


@dataclass(frozen=True, init=False)
class Activation:
    """A pointwise function. `alpha` and `beta` mean what they do in ONNX."""

    kind: str
    alpha: float
    beta: float

    def __init__(self, kind: str, alpha: float | None = None, beta: float | None = None) -> None:
        if not isinstance(kind, str) or kind not in ACTIVATIONS:
            raise InputError(f"activation is {kind!r}; expected one of {', '.join(ACTIVATIONS)}")
        usual_alpha, usual_beta = ACTIVATIONS[kind]
        object.__setattr__(self, "kind", kind)
        for name, value, usual in (("alpha", alpha, usual_alpha), ("beta", beta, usual_beta)):
            if value is not None and not _is_finite(value):
                raise InputError(f"{name} is {value!r}; expected a finite number or None")
            object.__setattr__(self, name, usual if value is None else float(value))

    def __repr__(self) -> str:
        usual = (self.alpha, self.beta) == ACTIVATIONS[self.kind]
        return f"Activation({self.kind!r}" + (")" if usual else f", {self.alpha}, {self.beta})")


SIGMOID, TANH, RELU = map(Activation, DIFFERENTIABLE)


@dataclass(frozen=True)
class _Cell:
    """Wherever a cell takes an `Activation`, the name of its kind will do."""

    name: ClassVar[str]
    gates: ClassVar[str]  # one letter per block of rows in the weights

    def __post_init__(self) -> None:
        for option in self.activation_options():
            value = getattr(self, option)
            if not isinstance(value, Activation):
                object.__setattr__(self, option, Activation(value))
        clip = getattr(self, "clip", None)
        if clip is not None and not (_is_finite(clip) and clip > 0):
            raise InputError(f"clip is {clip!r}; expected a positive number or None")

    @classmethod
    def activation_options(cls) -> tuple[str, ...]:
        return tuple(f.name for f in fields(cls) if f.name.endswith("activation"))

    @property
    def activations(self) -> tuple[Activation, ...]:
        return tuple(getattr(self, option) for option in self.activation_options())


@dataclass(frozen=True)
class VanillaCell(_Cell):
    """h' = activation(W x + R h + biases)."""

    name = "vanilla"
    gates = "h"
    activation: Activation = TANH
    clip: float | None = field(default=None, kw_only=True)


@dataclass(frozen=True, kw_only=True)
class LSTMCell(_Cell):
    """The LSTM. Peepholes and a projection are on when the weights have them."""

    name = "lstm"
    gates = "ifgo"
    gate_activation: Activation = SIGMOID
    candidate_activation: Activation = TANH
    output_activation: Activation = TANH
    clip: float | None = None
    coupled: bool = False  # f = 1 - i; the forget gate's weights stay in place, unused


@dataclass(frozen=True, kw_only=True)
class GRUCell(_Cell):
    """The GRU, with the reset gate after the recurrent product (as PyTorch) or before it."""

    name = "gru"
    gates = "rzn"
    gate_activation: Activation = SIGMOID
    candidate_activation: Activation = TANH
    clip: float | None = None
    reset_after: bool = True


@dataclass(frozen=True, kw_only=True)
class DarknetCell(_Cell):
    """h' = input_activation(W x + b) + state_activation(R h + b'), plus h with `shortcut`."""

    name = "darknet"
    gates = "h"
    input_activation: Activation = SIGMOID
    state_activation: Activation = SIGMOID
    shortcut: bool = False


Cell: TypeAlias = VanillaCell | LSTMCell | GRUCell | DarknetCell
CELLS: dict[str, type[Cell]] = {
    cell.name: cell for cell in (VanillaCell, LSTMCell, GRUCell, DarknetCell)
}


def why_no_gradient(*cells: Cell) -> str | None:
    """Why the project's own implementations cannot differentiate these cells, if they cannot."""
    for cell in cells:
        if isinstance(cell, DarknetCell):
            return "the Darknet cell has no backward pass"
        for activation in cell.activations:
            if activation.kind not in DIFFERENTIABLE:
                return f"the {activation.kind} activation has no backward pass"
    return None
