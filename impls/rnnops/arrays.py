"""What the library means by an array."""

from typing import Any, TypeAlias

import numpy as np

from rnnops.errors import InputTypeError

# NumPy's array or, for implementations on a GPU, CuPy's, which has the same interface.
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


def as_array(name: str, value: Any) -> Array:
    """A CuPy array as it is, and anything else as NumPy reads it."""
    kind = type(value)  # asking an instance would build its whole interface
    if hasattr(kind, "__array_function__") and on_gpu(kind):
        return value  # type: ignore[no-any-return]
    return host_array(name, value)


def host_array(name: str, value: Any) -> Array:
    if value is None:
        raise InputTypeError(f"{name} is None; expected an array")
    try:
        return np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:
        if on_gpu(value):
            raise InputTypeError(
                f'{name} is on a GPU; expected an array in main memory, or impl="cuda"'
            ) from None
        raise InputTypeError(f"{name} is not an array of numbers: {error}") from None


def require_floats(name: str, array: Array) -> None:
    # NumPy does not count the bfloat16 of ml_dtypes among its floating kinds.
    if array.dtype.kind != "f" and array.dtype.name != "bfloat16":
        raise InputTypeError(f"{name} has type {array.dtype}; expected a floating type")


def on_gpu(value: object) -> bool:
    return hasattr(value, "__cuda_array_interface__")


def to_host(array: Array) -> Array:
    """The array in main memory: itself, or a copy of a CuPy array."""
    return array.get() if on_gpu(array) else array  # type: ignore[attr-defined]
