"""The values that a cell's `step` computes with, and what each operation on them means.

A `Value` hands every operation to its `compute`, which may work it out on arrays, disturb it with
noise or write it down. So one `step` is the reference, the source of the bounds and the kernels'.
"""

import operator
from collections.abc import Callable
from numbers import Real
from typing import Any, NoReturn, TypeAlias

import numpy as np

from rnnops.errors import DeclarationError

# (an operation's name, *its operands, which may be floats) -> its result
Compute: TypeAlias = Callable[..., Any]

_LARGEST = float(np.finfo(np.float32).max)
_ALLOWED = "A step may use + - * /, comparisons, numbers and the functions of rnnops.math"
_ONE_UNIT = (
    "A step sees one unit at a time, so it cannot index, sum or average over units, as layer "
    "normalisation does. Normalise the input product yourself, and pass it with weight_ih=None"
)
_OVER_UNITS = {"mean", "var", "std", "sum", "norm", "max", "min", "amax", "average", "shape"}


def _softplus(x: Any) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def _comparison(holds: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """As 1 or 0 in the operands' type, so that it can go into arithmetic."""
    return lambda x, y: holds(x, y).astype(np.result_type(x, y))


def _where(condition: Any, x: Any, y: Any) -> Any:
    """Between two plain numbers, NumPy would choose float64."""
    return np.where(condition != 0, x, y).astype(np.result_type(condition, x, y, 0.0), copy=False)


# Each passes NaN on, but for the comparisons, which do not hold for it.
FORMULAS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": np.divide,
    "neg": operator.neg,
    "lt": _comparison(np.less),
    "le": _comparison(np.less_equal),
    "eq": _comparison(np.equal),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "softplus": _softplus,
    "log_sigmoid": lambda x: -_softplus(-x),
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "minimum": np.minimum,
    "maximum": np.maximum,
    "where": _where,
}
COMPARISONS = ("lt", "le", "eq")


def on_arrays(operation: str, *operands: Any) -> Any:
    """The `compute` of NumPy and CuPy arrays."""
    return FORMULAS[operation](*operands)


def apply(operation: str, *operands: Any) -> Any:
    if operation == "where" and isinstance(operands[0], Real | np.bool_):  # an option chooses
        return operands[1] if operands[0] else operands[2]
    for each in operands:
        if isinstance(each, Value):
            return Value(each.compute, each.compute(operation, *map(unwrapped, operands)))
    with np.errstate(all="ignore"):
        result = on_arrays(operation, *operands)
    return float(result) if np.ndim(result) == 0 else result


def unwrapped(operand: object) -> Any:
    """A value's contents, or a number as a float."""
    if isinstance(operand, Value):
        return operand.contents
    if not isinstance(operand, Real | np.bool_):
        hint = " Declare what differs by unit in `vectors`." if np.ndim(operand) else ""  # type: ignore[arg-type]
        raise DeclarationError(
            f"a {type(operand).__name__} is used as a value or a number.{hint} {_ALLOWED}"
        )
    if not abs(float(operand)) <= _LARGEST:
        raise DeclarationError(f"the number {operand} is used; expected one that float32 can hold")
    return float(operand)


def _forward(operation: str) -> Callable[["Value", Any], Any]:
    return lambda self, other: apply(operation, self, other)


def _reflected(operation: str) -> Callable[["Value", Any], Any]:
    return lambda self, other: apply(operation, other, self)


def _refused(message: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise DeclarationError(message)

    return refuse


class Value:
    """One number for each unit and row, as a step sees it."""

    __slots__ = ("compute", "contents")

    def __init__(self, compute: Compute, contents: Any) -> None:
        self.compute = compute
        self.contents = contents

    __add__, __radd__ = _forward("add"), _reflected("add")
    __sub__, __rsub__ = _forward("sub"), _reflected("sub")
    __mul__, __rmul__ = _forward("mul"), _reflected("mul")
    __truediv__, __rtruediv__ = _forward("div"), _reflected("div")
    __lt__, __gt__ = _forward("lt"), _reflected("lt")
    __le__, __ge__ = _forward("le"), _reflected("le")

    def __eq__(self, other: object) -> Any:
        return apply("eq", self, other)

    def __ne__(self, other: object) -> Any:
        return 1 - apply("eq", self, other)

    def __neg__(self) -> Any:
        return apply("neg", self)

    def __pos__(self) -> "Value":
        return self

    def __abs__(self) -> Any:
        return apply("abs", self)

    __hash__ = None  # type: ignore[assignment]

    __bool__ = _refused(
        "Python cannot branch on a value, which differs from unit to unit. For `if`, `and`, `or`, "
        "`not`, `min` and `max`, use where, minimum and maximum from rnnops.math"
    )
    __float__ = __int__ = __index__ = __round__ = __trunc__ = _refused(
        f"a value is used as one Python number, as by the math module. {_ALLOWED}"
    )
    __pow__ = __rpow__ = _refused(f"a value has no **; write x * x, or use exp and log. {_ALLOWED}")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _refused(
        f"a value has no // or %. {_ALLOWED}"
    )
    __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = _refused(
        "a value has no &, |, ^ or ~. A comparison is 1 or 0, so multiply them, or nest `where`"
    )
    __getitem__ = __iter__ = __len__ = __matmul__ = __rmatmul__ = _refused(_ONE_UNIT)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise _foreign(name, f"a value has no attribute {name}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        # `np.float32(2) * value` comes this way too.
        operation = _OPERATORS.get(ufunc) if method == "__call__" and not options else None
        if operation is None or isinstance(operands[0], Value):
            name = "sum" if method == "reduce" else ufunc.__name__
            raise _foreign(name, f"NumPy's {ufunc.__name__} is called on a value")
        return operation(unwrapped(operands[0]), *operands[1:])

    def __array_function__(self, function: Callable[..., Any], *_: Any) -> NoReturn:
        raise _foreign(function.__name__, f"NumPy's {function.__name__} is called on a value")


_OPERATORS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
}


def _foreign(name: str, fault: str) -> DeclarationError:
    return DeclarationError(f"{fault}. {_ONE_UNIT if name in _OVER_UNITS else _ALLOWED}")
