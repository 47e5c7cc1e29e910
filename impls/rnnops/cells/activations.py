"""The activations that the classic cells take as options."""

import math
from dataclasses import dataclass
from numbers import Real

from rnnops.errors import InputError

# Each kind with its default (alpha, beta), in the order of `Kind` in activations.h.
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
_TAKE_BETA = ("affine", "scaled_tanh", "hard_sigmoid", "selu")
_TAKE = {"alpha": (*_TAKE_BETA, "leaky_relu", "thresholded_relu", "elu"), "beta": _TAKE_BETA}
DIFFERENTIABLE = ("sigmoid", "tanh", "relu")


def is_finite(value: object) -> bool:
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
            if value is not None and not is_finite(value):
                raise InputError(f"{name} is {value!r}; expected a finite number or None")
            if value and kind not in _TAKE[name]:
                raise InputError(f"{name} is {value!r}; expected None, as {kind} has no {name}")
            object.__setattr__(self, name, usual if value is None else float(value))

    def __repr__(self) -> str:
        usual = (self.alpha, self.beta) == ACTIVATIONS[self.kind]
        return f"Activation({self.kind!r}" + (")" if usual else f", {self.alpha}, {self.beta})")


SIGMOID, TANH, RELU = Activation("sigmoid"), Activation("tanh"), Activation("relu")
