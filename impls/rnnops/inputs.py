"""Checks on a call's arguments, made before any kernel runs."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array, host_array, on_gpu, require_floats
from rnnops.errors import InputError, InputTypeError
from rnnops.rnn import RNN, state_for_batch

# (argument name, what the caller passed) -> an array of a type that the kernel takes
Converter: TypeAlias = Callable[[str, Any], Array]
CheckedCall: TypeAlias = tuple[Array, Array | None, Array | None, Array | None]


def host_converter(dtype: np.dtype[Any]) -> Converter:
    def convert(name: str, value: Any) -> Array:
        if type(value) is np.ndarray and value.dtype is dtype:
            return value
        array = host_array(name, value)
        require_floats(name, array)
        return array.astype(dtype, copy=False)

    return convert


class Signature:
    """The shapes that one RNN takes, and its own states for a call that omits them."""

    def __init__(self, rnn: RNN, batch_first: bool, convert: Converter) -> None:
        self._convert = convert
        self._batch_first = batch_first
        self._inputs = rnn.input_size
        self._states = rnn.num_layers * rnn.num_directions
        self._h_size = rnn.state_size
        self._c_size = rnn.c_size
        self._cell_name = rnn.cell.name
        self._h0 = None if rnn.h0 is None else convert("h0", rnn.h0)
        self._c0 = None if rnn.c0 is None else convert("c0", rnn.c0)

    def call(self, x: Any, h0: Any, c0: Any, lengths: Any) -> CheckedCall:
        """The arguments as a kernel takes them."""
        x = self._convert("x", x)
        shape = x.shape
        if len(shape) != 3 or shape[2] != self._inputs:
            axes = "batch, steps" if self._batch_first else "steps, batch"
            raise InputError(f"x has shape {shape}; expected ({axes}, {self._inputs})")
        if self._batch_first:
            x = x.swapaxes(0, 1)
            shape = x.shape
        if h0 is not None:
            h0 = self._state("h0", h0, shape[1], self._h_size)
        if c0 is not None:
            c0 = self._state("c0", c0, shape[1], self._c_size)
        if self._h0 is not None or self._c0 is not None:
            h0, c0 = self.filled(h0, c0, shape[1])
        if lengths is not None:
            lengths = checked_lengths(lengths, shape[0], shape[1])
        return x, h0, c0, lengths

    def filled(self, h0: Any, c0: Any, batch: int) -> tuple[Any, Any]:
        """The states, with the RNN's own, if it has them, in place of None."""
        if h0 is None and self._h0 is not None:
            h0 = state_for_batch("h0", self._h0, batch)
        if c0 is None and self._c0 is not None:
            c0 = state_for_batch("c0", self._c0, batch)
        return h0, c0

    def upstream(
        self, y_shape: tuple[int, ...], dy: Any, dh: Any, dc: Any
    ) -> tuple[Array, Array | None, Array | None]:
        """A pullback's arguments as a kernel takes them. `y_shape` is as the caller saw it."""
        dy = self._convert("dy", dy)
        if dy.shape != y_shape:
            raise InputError(f"dy has shape {dy.shape}; expected {y_shape}, the shape of y")
        if self._batch_first:
            dy = dy.swapaxes(0, 1)
        if dh is not None:
            dh = self._state("dh", dh, dy.shape[1], self._h_size)
        if dc is not None:
            dc = self._state("dc", dc, dy.shape[1], self._c_size)
        return dy, dh, dc

    def _state(self, name: str, value: Any, batch: int, size: int) -> Array:
        if not size:
            raise InputError(f"{name} is given for a {self._cell_name} cell; expected None")
        state = self._convert(name, value)
        if state.shape != (self._states, batch, size):
            raise InputError(
                f"{name} has shape {state.shape}; expected {(self._states, batch, size)}, "
                "which is (layers x directions, batch, width)"
            )
        return state


def checked_lengths(value: Any, steps: int, batch: int) -> Array:
    lengths = host_array("lengths", value.tolist() if on_gpu(value) else value)
    if lengths.shape != (batch,):
        raise InputError(f"lengths has shape {lengths.shape}; expected ({batch},), one per row")
    if batch and lengths.dtype.kind not in "iu":
        raise InputTypeError(f"lengths has type {lengths.dtype}; expected integers")
    if batch and (lengths.min() < 0 or lengths.max() > steps):
        row = int(np.argmax((lengths < 0) | (lengths > steps)))
        raise InputError(f"lengths[{row}] is {lengths[row]}; expected 0 to {steps}, the steps of x")
    return lengths.astype(np.int32)
