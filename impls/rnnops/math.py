"""The functions that a cell's `step` may use. They also work on numbers and NumPy arrays."""

from typing import Any

from rnnops.values import apply

__all__ = [
    "abs",
    "exp",
    "log",
    "log_sigmoid",
    "maximum",
    "minimum",
    "relu",
    "sigmoid",
    "silu",
    "softplus",
    "sqrt",
    "tanh",
    "where",
]


def sigmoid(x: Any, /) -> Any:
    """1 / (1 + exp(-x))"""
    return apply("sigmoid", x)


def tanh(x: Any, /) -> Any:
    return apply("tanh", x)


def relu(x: Any, /) -> Any:
    """maximum(x, 0), with a slope of 0 at 0."""
    return apply("relu", x)


def silu(x: Any, /) -> Any:
    """x * sigmoid(x)"""
    return apply("silu", x)


def softplus(x: Any, /) -> Any:
    """log(1 + exp(x)), without overflow."""
    return apply("softplus", x)


def log_sigmoid(x: Any, /) -> Any:
    """log(sigmoid(x)), without underflow."""
    return apply("log_sigmoid", x)


def exp(x: Any, /) -> Any:
    return apply("exp", x)


def log(x: Any, /) -> Any:
    return apply("log", x)


def sqrt(x: Any, /) -> Any:
    return apply("sqrt", x)


def abs(x: Any, /) -> Any:
    """|x|, with a slope of 0 at 0."""
    return apply("abs", x)


def minimum(x: Any, y: Any, /) -> Any:
    """The lesser, or NaN if either is. At a tie, each gets half of the gradient."""
    return apply("minimum", x, y)


def maximum(x: Any, y: Any, /) -> Any:
    """The greater, or NaN if either is. At a tie, each gets half of the gradient."""
    return apply("maximum", x, y)


def where(condition: Any, x: Any, y: Any, /) -> Any:
    """x where the condition holds, else y. The other one may be NaN, and so may its slope."""
    return apply("where", condition, x, y)
