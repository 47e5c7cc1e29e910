"""A short way for a call that is like the one before it, as the steps of a stream are.

Checking and planning a call in full takes several times as long as a small cell's arithmetic.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.driver import BoundLayer, HostStack, part_of
from rnnops.errors import InputError
from rnnops.implementation import KernelOutputs
from rnnops.inputs import Signature

# (x, h0, c0) -> the results, or None if the call has to go the long way
Repeat: TypeAlias = Callable[[Any, Any, Any], KernelOutputs | None]


class Repeats:
    """Holds the short way for the latest shape, and with it a packing of the weights."""

    def __init__(self, signature: Signature, batch_first: bool) -> None:
        self._signature = signature
        self._batch_first = batch_first
        self.call: Repeat = _never
        self._shape: tuple[int, ...] = ()

    def note(self, stack: HostStack, x: Array, h: Array, c: Array | None) -> None:
        """Told the time-major input and the states of each call that went the long way."""
        if x.shape != self._shape:
            self._shape, self.call = x.shape, _never
        elif self.call is _never:
            try:
                stored = self._signature.filled(None, None, x.shape[1])
            except InputError:  # the RNN's own state is for another batch
                return
            layers = stack.bind(x.shape[0], x.shape[1], when_stale=self.forget)
            self.call = _repeat_of(layers, x, h, c, stored, self._batch_first)

    def forget(self) -> None:
        self._shape, self.call = (), _never


def _never(x: Any, h0: Any, c0: Any) -> None:
    return None


def _repeat_of(
    layers: list[BoundLayer],
    x: Array,
    h: Array,
    c: Array | None,
    stored: tuple[Array | None, Array | None],
    batch_first: bool,
) -> Repeat:
    """For plain arrays like these. It is one function, since a step would notice a second."""
    plain, empty, contiguous = np.ndarray, np.empty, np.ascontiguousarray
    dtype = np.dtype(x.dtype.type)  # an unpickled array has a copy of its type
    stored_h0, stored_c0 = stored
    only = layers[0] if len(layers) == 1 else None
    x_shape = x.swapaxes(0, 1).shape if batch_first else x.shape
    h_shape, c_shape = h.shape, None if c is None else c.shape

    def repeat(x: Any, h0: Any, c0: Any) -> KernelOutputs | None:
        if not (
            (type(x) is plain and (x.dtype is dtype or x.dtype == dtype) and x.shape == x_shape)
            and (h0 is None or (type(h0) is plain and h0.dtype is dtype and h0.shape == h_shape))
            and (c0 is None or (type(c0) is plain and c0.dtype is dtype and c0.shape == c_shape))
        ):
            return None
        h0 = stored_h0 if h0 is None else contiguous(h0)
        c0 = stored_c0 if c0 is None else contiguous(c0)
        x = contiguous(x.swapaxes(0, 1) if batch_first else x)
        h, c = empty(h_shape, dtype), empty(c_shape, dtype) if c_shape else None
        if only:
            y_shape, fill, _ = only
            fill(x, h0, c0, y := empty(y_shape, dtype), h, c)
        else:
            for y_shape, fill, own in layers:
                y = empty(y_shape, dtype)
                fill(x, part_of(h0, own), part_of(c0, own), y, h[own], part_of(c, own))
                x = y
        return y.swapaxes(0, 1) if batch_first else y, h, c

    return repeat
