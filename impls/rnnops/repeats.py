"""A short way for a call that is like the one before it, as the steps of a stream are.

Checking and planning a call in full takes several times as long as a small cell's arithmetic.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.driver import HostStack
from rnnops.errors import InputError
from rnnops.implementation import KernelOutputs
from rnnops.inputs import Signature

# (x, h0, c0) -> the results, or None if the call has to go the long way
Repeat: TypeAlias = Callable[[Any, Any, Any], KernelOutputs | None]


def never(x: Any, h0: Any, c0: Any) -> None:
    return None


def repeat_of(stack: HostStack, x: Array, h: Array, c: Array | None, batch_first: bool) -> Repeat:
    """For plain arrays like these: the time-major input of a call that passed, and its states."""
    plain, dtype = np.ndarray, np.dtype(x.dtype.type)  # an unpickled array has a copy of its type
    bound = stack.bind(x.shape, dtype)
    x_shape = x.swapaxes(0, 1).shape if batch_first else x.shape
    h_shape, c_shape = h.shape, None if c is None else c.shape

    def repeat(x: Any, h0: Any, c0: Any) -> KernelOutputs | None:
        if not (
            (type(x) is plain and (x.dtype is dtype or x.dtype == dtype) and x.shape == x_shape)
            and (h0 is None or (type(h0) is plain and h0.dtype is dtype and h0.shape == h_shape))
            and (c0 is None or (type(c0) is plain and c0.dtype is dtype and c0.shape == c_shape))
        ):
            return None
        if not batch_first:
            return bound(x, h0, c0)
        y, h, c = bound(x.swapaxes(0, 1), h0, c0)
        return y.swapaxes(0, 1), h, c

    return repeat


def with_stored_state(repeat: Repeat, signature: Signature, batch: int) -> Repeat:
    """For an RNN with an initial state of its own."""
    try:
        stored_h0, stored_c0 = signature.filled(None, None, batch)
    except InputError:  # it is for another batch, and the long way says so if it is needed
        return never

    def repeat_from_stored(x: Any, h0: Any, c0: Any) -> KernelOutputs | None:
        return repeat(x, stored_h0 if h0 is None else h0, stored_c0 if c0 is None else c0)

    return repeat_from_stored
