"""Stacking and dropout, written once above the one-layer CPU and CUDA kernels."""

from collections.abc import Callable, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Protocol, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import why_no_gradient
from rnnops.dropout import apply_dropout, dropout_mask
from rnnops.errors import UnsupportedError
from rnnops.implementation import Gradients, KernelOutputs, KernelPullback
from rnnops.rnn import RNN, Weights

# (dy, dh, dc, dh0, dc0, need_dx=True) -> (dx or None, each direction's weight gradients).
# It fills dh0 and dc0, and does not read y.
LayerPullback: TypeAlias = Callable[..., tuple[Any, tuple[Weights, ...]]]
# The shape of y, a function that fills its (x, h0, c0, y, h, c), and the layer's part of the states
BoundLayer: TypeAlias = tuple[tuple[int, ...], Callable[..., object], slice]


class LayerKernel(Protocol):
    """All directions of one layer.

    Arrays are C-contiguous and of one type, with at least one step and one row. States are
    [directions, batch, width]; None stands for zeros. The layer fills `h` and `c` and returns y.
    """

    def forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
        /,
    ) -> Array: ...

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
        /,
    ) -> tuple[Array, LayerPullback]: ...


class HostLayerKernel(LayerKernel, Protocol):
    def bind(self, steps: int, batch: int) -> tuple[tuple[int, ...], Callable[..., object]]:
        """For full rows: the shape of y, and a function that fills its (x, h0, c0, y, h, c)."""

    def reload(self) -> None:
        """Drop what was packed from the weights, and read them again for the next call."""


class Stack:
    """A kernel made of layers. `xp` is NumPy or CuPy."""

    def __init__(self, rnn: RNN, layers: Sequence[LayerKernel], xp: ModuleType) -> None:
        self._rnn = rnn
        self._ends = _Ends(rnn, xp)
        directions = rnn.num_directions
        self._layers = [
            (layer, slice(index * directions, (index + 1) * directions))
            for index, layer in enumerate(layers)
        ]

    def __call__(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> KernelOutputs:
        x, h0, c0, h, c = self._ends.arrange(x, h0, c0)
        if not x.size:
            return self._ends.pass_through(x, self._rnn.output_size, h0, c0, h, c)
        if len(self._layers) == 1:  # slicing the states would be a tenth of a small call
            return self._layers[0][0].forward(x, h0, c0, lengths, h, c), h, c
        for layer, own in self._layers:
            x = layer.forward(
                x, part_of(h0, own), part_of(c0, own), lengths, h[own], part_of(c, own)
            )
        return x, h, c

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        dropout_seed: int | None,
        need_dx: bool = True,
    ) -> tuple[KernelOutputs, KernelPullback]:
        rnn, ends = self._rnn, self._ends  # holding self, a pullback would keep packed weights
        if reason := why_no_gradient(*rnn.cells):
            raise UnsupportedError(reason)
        x, h0, c0, h, c = ends.arrange(x, h0, c0)
        if not x.size:
            return ends.pass_through(x, rnn.output_size, h0, c0, h, c), ends.empty_pullback
        tape = []
        for index, (layer, own) in enumerate(self._layers):
            mask = None
            if index and rnn.dropout and dropout_seed is not None:
                mask = dropout_mask(x, rnn.dropout, dropout_seed, index - 1)
                x = apply_dropout(x, mask, rnn.dropout)
            x, back = layer.vjp(
                x, part_of(h0, own), part_of(c0, own), lengths, h[own], part_of(c, own)
            )
            tape.append((back if index or need_dx else partial(back, need_dx=False), own, mask))

        def pullback(dy: Array, dh: Array | None, dc: Array | None) -> Gradients:
            dy, dh, dc, dh0, dc0 = ends.arrange(dy, dh, dc)
            weights = []
            for back, own, mask in reversed(tape):
                dy, gradients = back(
                    dy, part_of(dh, own), part_of(dc, own), dh0[own], part_of(dc0, own)
                )
                weights.append(gradients)
                if mask is not None:
                    dy = apply_dropout(dy, mask, rnn.dropout)
            return Gradients(dy, dh0, dc0, tuple(reversed(weights)))

        return (x, h, c), pullback


class HostStack(Stack):
    """A stack in main memory, where a step can be so short that each line of Python counts."""

    def __init__(self, rnn: RNN, layers: Sequence[HostLayerKernel]) -> None:
        super().__init__(rnn, layers, np)
        self._host_layers = layers
        self._when_stale: set[Callable[[], None]] = set()

    def reload_weights(self) -> None:
        """Take the weights as they are now, since they were changed in place."""
        for layer in self._host_layers:
            layer.reload()
        while self._when_stale:
            self._when_stale.pop()()

    def bind(self, steps: int, batch: int, when_stale: Callable[[], None]) -> list[BoundLayer]:
        """The layers for one size of call, not empty, with full rows and the weights as they are.

        `when_stale` is called when the weights are reloaded, after which these must not be used.
        """
        self._when_stale.add(when_stale)
        layers = zip(self._host_layers, self._layers, strict=True)
        return [(*layer.bind(steps, batch), own) for layer, (_, own) in layers]


class _Ends:
    """What enters and leaves a stack, in either pass."""

    def __init__(self, rnn: RNN, xp: ModuleType) -> None:
        self._rnn = rnn
        self._xp = xp
        self._empty, self._contiguous = xp.empty, xp.ascontiguousarray
        self._states = rnn.num_layers * rnn.num_directions
        self._h_size = rnn.state_size
        self._c_size = rnn.c_size

    def arrange(
        self, sequence: Array, h: Array | None, c: Array | None
    ) -> tuple[Array, Array | None, Array | None, Array, Array | None]:
        """The arguments made contiguous, then room for the states at the other end."""
        batch, dtype = sequence.shape[1], sequence.dtype
        return (
            self._contiguous(sequence),
            None if h is None else self._contiguous(h, dtype),
            None if c is None else self._contiguous(c, dtype),
            self._empty((self._states, batch, self._h_size), dtype),
            self._empty((self._states, batch, self._c_size), dtype) if self._c_size else None,
        )

    def pass_through(
        self,
        sequence: Array,
        width: int,
        h_in: Array | None,
        c_in: Array | None,
        h: Array,
        c: Array | None,
    ) -> KernelOutputs:
        """With no steps or no rows, states and their gradients leave as they came."""
        h[...] = 0 if h_in is None else h_in
        if c is not None:
            c[...] = 0 if c_in is None else c_in
        return self._empty((*sequence.shape[:2], width), sequence.dtype), h, c

    def empty_pullback(self, dy: Array, dh: Array | None, dc: Array | None) -> Gradients:
        dy, dh, dc, dh0, dc0 = self.arrange(dy, dh, dc)
        zeros = self._rnn.map_weights(lambda array: self._xp.zeros(array.shape, dy.dtype))
        inputs = self.pass_through(dy, self._rnn.input_size, dh, dc, dh0, dc0)
        return Gradients(*inputs, zeros.weights)


def part_of(states: Array | None, own: slice) -> Array | None:
    return None if states is None else states[own]
