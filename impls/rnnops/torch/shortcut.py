"""Inference on plain float32 tensors in main memory, with next to nothing around the kernel.

A single step takes the kernel a few microseconds, and the long way round would take tens. So the
checks here are spelled out in place: a step would notice each further call.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter
from torch.nn.utils.rnn import PackedSequence

from rnnops.arrays import Array
from rnnops.compiled import CompiledRNN
from rnnops.cpu.addressed import AddressedStack, Run
from rnnops.cpu.layer import FusedStack
from rnnops.torch.arguments import States, run_packed
from rnnops.torch.exchange import exchange_for
from rnnops.torch.fingerprint import Fingerprint

PLAIN_TYPES = (Tensor, Parameter)

_FLOAT = torch.float32
_MOST_SHAPES = 512


class Layout(NamedTuple):
    """What the shape of an input means. The shapes here lack their last axis."""

    steps: int
    batch: int
    state: tuple[int, ...]
    y: tuple[int, ...] | None  # as it lies in memory; None if the call gives only the state
    transposed: bool = False  # x and y are seen with their first two axes swapped


class _Bound(NamedTuple):
    run: Run
    transposed: bool
    h_shape: tuple[int, ...]
    c_shape: tuple[int, ...] | None
    new_y: Callable[[], Tensor] | None
    new_h: Callable[[], Tensor]
    new_c: Callable[[], Tensor] | None


def is_plain(tensor: Any) -> bool:
    return (
        type(tensor) in PLAIN_TYPES
        and tensor.dtype is _FLOAT
        and tensor.is_cpu
        and not tensor.is_neg()
    )


class Shortcut:
    """For one layer with one choice of options. With a fingerprint, it keeps the packed weights."""

    def __init__(
        self, compiled: CompiledRNN, weights: Sequence[Tensor], fingerprint: Fingerprint | None
    ) -> None:
        rnn, kernel = compiled.rnn, compiled.kernel
        assert isinstance(kernel, FusedStack)
        self.fingerprint, self.torch_threads = fingerprint, torch.get_num_threads()
        self._stack = AddressedStack(kernel, rnn, frozen=fingerprint is not None)
        self._sizes = rnn.input_size, rnn.output_size, rnn.state_size, rnn.c_size
        self._weight_shapes = [each.shape for each in weights]
        self._bound: dict[tuple[torch.Size, bool], _Bound] = {}

    def run(
        self,
        layer: Any,
        x: Tensor,
        h0: Tensor | None,
        c0: Tensor | None,
        weights: Sequence[Tensor],
        *lengths: Array,
    ) -> Any:
        """The layer's results, or None if the call has to go the long way. x is plain."""
        key = x.shape, not lengths
        bound = self._bound.get(key) or self._bind(key, layer)
        if bound is None:
            return None
        run, transposed, h_shape, c_shape, new_y, new_h, new_c = bound
        # A tensor whose memory was freed, as sharding does, has the address 0.
        at_h0 = at_c0 = at_c = 0
        if h0 is not None and not (
            is_plain(h0) and h0.shape == h_shape and (at_h0 := (h0 := h0.contiguous()).data_ptr())
        ):
            return None
        if c0 is not None and not (
            is_plain(c0) and c0.shape == c_shape and (at_c0 := (c0 := c0.contiguous()).data_ptr())
        ):
            return None
        x = (x.transpose(0, 1) if transposed else x).contiguous()
        if not (at_x := x.data_ptr()):
            return None
        state: Any
        y = state = h = new_h()  # a single step's y is its h
        at_y = at_h = h.data_ptr()
        if new_y:
            at_y = (y := new_y()).data_ptr()
        if new_c:
            state = h, (c := new_c())
            at_c = c.data_ptr()
        if self.fingerprint:
            run(at_x, at_h0, at_c0, at_y, at_h, at_c, *lengths)
        elif addresses := self._addresses_of(weights):
            run(at_x, at_h0, at_c0, at_y, at_h, at_c, addresses, *lengths)
        else:
            return None
        if not new_y:
            return state
        return y.transpose(0, 1) if transposed else y, state

    def run_packed(
        self, layer: Any, packed: PackedSequence, states: States, weights: Sequence[Tensor]
    ) -> Any:
        """As `run`, but it raises RuntimeError if the call has to go the long way."""

        def run(x: Tensor, states: States, lengths: Any, _: bool) -> Sequence[Tensor]:
            in_order = lengths.astype(np.int32), np.arange(len(lengths))
            h0, c0 = states
            if x.dim() != 3 or not (results := self.run(layer, x, h0, c0, weights, *in_order)):
                raise RuntimeError("there is no shortcut for these arguments")
            y, state = results
            return (y, *state) if isinstance(state, tuple) else (y, state)

        y, *last = run_packed(run, packed, states)
        return y, tuple(last) if len(last) == 2 else last[0]

    def _addresses_of(self, weights: Sequence[Tensor]) -> list[int] | None:
        addresses, shapes = [], iter(self._weight_shapes)
        for each in weights:
            if not (is_plain(each) and each.shape == next(shapes) and each.is_contiguous()):
                return None
            addresses.append(each.data_ptr())
        return None if 0 in addresses else addresses

    def _bind(self, key: tuple[torch.Size, bool], layer: Any) -> _Bound | None:
        shape, is_as_given = key  # or else it was a PackedSequence, and is time-major
        layout = layer._layout_of(shape, layer.batch_first and is_as_given)
        inputs, outputs, h_size, c_size = self._sizes
        if layout is None or shape[-1] != inputs or 0 in shape:
            return None
        like = torch.empty(0, dtype=_FLOAT, device="cpu")
        with exchange_for("cpu").stream(like.device):
            run = self._stack.bind(layout.steps, layout.batch)
        y_shape = None if layout.y is None else (*layout.y, outputs)
        h_shape, c_shape = (*layout.state, h_size), (*layout.state, c_size) if c_size else None
        shapes = y_shape, h_shape, c_shape
        makers: Any = [each and partial(like.new_empty, *each) for each in shapes]
        if len(self._bound) >= _MOST_SHAPES:
            self._bound.clear()
        bound = self._bound[key] = _Bound(run, layout.transposed, h_shape, c_shape, *makers)
        return bound
