"""The activations, as formulas. Each passes NaN on."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Activation

Activated: TypeAlias = tuple[Array, Callable[[], Array]]


def bound(x: Array, low: float, high: float) -> Array:
    bounded: Array = np.minimum(np.maximum(x, low), high)
    return bounded


def _elu(x: Array, alpha: float) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


def _sloped_outside(x: Array, low: float, high: float, slope: float) -> Array:
    """How far x lies outside [low, high], times `slope`."""
    sloped: Array = slope * (x - bound(x, low, high))
    return sloped


def _stair(x: Array) -> Array:
    whole = np.floor(x)
    return np.where(whole % 2 == 0, np.floor(x / 2), np.floor(x / 2) + (x - whole))


_FORMULAS: dict[str, Callable[[Array, float, float], Array]] = {
    "sigmoid": lambda x, a, b: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, a, b: np.tanh(x),
    "relu": lambda x, a, b: np.maximum(x, 0),
    "affine": lambda x, a, b: a * x + b,
    "leaky_relu": lambda x, a, b: np.where(x < 0, a * x, x),
    "thresholded_relu": lambda x, a, b: np.where(x <= a, 0, x),
    "scaled_tanh": lambda x, a, b: a * np.tanh(b * x),
    "hard_sigmoid": lambda x, a, b: bound(a * x + b, 0, 1),
    "elu": lambda x, a, b: _elu(x, a),
    "softsign": lambda x, a, b: x / (1 + np.abs(x)),
    "softplus": lambda x, a, b: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))),
    "selu": lambda x, a, b: b * _elu(x, a),
    "hardtan": lambda x, a, b: bound(x, -1, 1),
    "ramp": lambda x, a, b: np.maximum(x, 0) + 0.1 * x,
    "lhtan": lambda x, a, b: bound(x, 0, 1) + _sloped_outside(x, 0, 1, 0.001),
    "plse": lambda x, a, b: bound(x, -4, 4) / 8 + 0.5 + _sloped_outside(x, -4, 4, 0.01),
    "stair": lambda x, a, b: _stair(x),
}

# Each derivative as a function of the activation's value.
_SLOPES: dict[str, Callable[[Array], Array]] = {
    "sigmoid": lambda y: y * (1 - y),
    "tanh": lambda y: 1 - y * y,
    "relu": np.sign,
}


def activate(activation: Activation, x: Array, clip: float | None = None) -> Array:
    if clip is not None:
        x = bound(x, -clip, clip)
    return _FORMULAS[activation.kind](x, activation.alpha, activation.beta)


def with_slope(activation: Activation, x: Array, clip: float | None) -> Activated:
    """The activation's value at x, and a function that gives its derivative there."""
    y = activate(activation, x, clip)

    def slope() -> Array:
        inside = _SLOPES[activation.kind](y)
        return inside if clip is None else np.where(np.abs(x) > clip, 0, inside)

    return y, slope
