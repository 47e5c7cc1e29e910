"""One layer of the fused CPU kernels, as the driver calls it."""

import struct
from functools import lru_cache
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import is_usual, options_record
from rnnops.cpu.build import Library
from rnnops.cpu.machine import l2_bytes
from rnnops.cpu.plan import Shape, packing_threads, plan_inference, plan_training
from rnnops.driver import LayerPullback
from rnnops.options import Cell, GRUCell
from rnnops.rnn import RNN, Weights

_FLOAT = np.dtype(np.float32)
_KINDS = ("vanilla", "lstm", "gru", "gru_reset_before", "darknet")  # `CellKind` in pointwise.h
_DESCRIPTION = struct.Struct("8q")  # `Description` in layer.h
_NO_ARRAYS = [None] * 6


def fused_layers(library: Library, rnn: RNN, threads: int) -> list["FusedLayer"]:
    kind, usual, options = _describe_cells(rnn.cells, rnn.has_peepholes)
    hidden, projection, directions = rnn.hidden_size, rnn.projection_size, rnn.num_directions
    layers = []
    for weights in rnn.weights:
        inputs = weights[0].weight_ih.shape[1]
        sizes = (inputs, hidden, projection, directions)
        two_rounds = bool(projection) or kind == _KINDS.index("gru_reset_before")
        shape = Shape(*sizes, len(rnn.cell.gates), two_rounds, library.lanes, l2_bytes(), threads)
        description = _DESCRIPTION.pack(
            kind, *sizes, rnn.reversed[0], usual, packing_threads(shape)
        )
        arrays = _flat_arrays(weights)
        layers.append(
            FusedLayer(library, shape, arrays, library.pack(description, options, *arrays))
        )
    return layers


@lru_cache(maxsize=256)
def _describe_cells(cells: tuple[Cell, ...], peepholes: bool) -> tuple[int, bool, bytes]:
    first = cells[0]
    reset_before = isinstance(first, GRUCell) and not first.reset_after
    return (
        _KINDS.index("gru_reset_before" if reset_before else first.name),
        all(is_usual(cell, peepholes) for cell in cells),
        b"".join(options_record(cell, peepholes).tobytes() for cell in cells),
    )


def _flat_arrays(directions: tuple[Weights, ...]) -> list[Array | None]:
    """`Arrays[2]` in layer.h."""
    arrays = [
        None if array is None else np.ascontiguousarray(array, _FLOAT)
        for weights in directions
        for array in vars(weights).values()
    ]
    return arrays if len(directions) == 2 else [*arrays, *_NO_ARRAYS]


class FusedLayer:
    """Holds only what no call changes, so that threads can share it."""

    def __init__(
        self, library: Library, shape: Shape, arrays: list[Array | None], packed: object
    ) -> None:
        self._library = library
        self._forward = library.forward
        self._shape = shape
        self._arrays = arrays
        self._packed = packed
        self._outputs = shape.directions * shape.width
        # Of the last call: x's shape, y's shape and the plan. A stream repeats them.
        self._recent: tuple[tuple[int, ...], tuple[int, ...], bytes] = ((), (), b"")

    def forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> Array:
        x_shape, y_shape, plan = self._recent
        if x.shape != x_shape:
            steps, batch, _ = x.shape
            y_shape = (steps, batch, self._outputs)
            plan = bytes(plan_inference(self._shape, steps, batch))
            self._recent = (x.shape, y_shape, plan)
        y = np.empty(y_shape, _FLOAT)
        if lengths is None:
            self._forward(self._packed, plan, x, h0, c0, y, h, c)
        else:
            self._forward(self._packed, plan, x, h0, c0, y, h, c, *_sorted(lengths))
        return y

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> tuple[Array, LayerPullback]:
        steps, batch, _ = x.shape
        there, back = plan_training(self._shape, steps, batch)
        y = np.empty((steps, batch, self._outputs), _FLOAT)
        ragged = () if lengths is None else _sorted(lengths)
        tape = self._library.record(self._packed, bytes(there), x, h0, c0, y, h, c, *ragged)

        def pullback(
            dy: Array, dh: Array | None, dc: Array | None, dh0: Array, dc0: Array | None
        ) -> tuple[Array, tuple[Weights, ...]]:
            dx = np.empty(x.shape, _FLOAT)
            found: list[Any] = [
                None if each is None else np.empty_like(each) for each in self._arrays
            ]
            self._library.backward(
                self._packed, tape, bytes(back), x, dy, dh, dc, dx, dh0, dc0, *self._arrays, *found
            )
            count = len(_NO_ARRAYS)
            return dx, tuple(
                Weights(*found[index * count : (index + 1) * count])
                for index in range(self._shape.directions)
            )

        return y, pullback


def _sorted(lengths: Array) -> tuple[Array, Array]:
    """`Lengths` in chain.h."""
    return np.ascontiguousarray(lengths, np.int32), (-lengths).argsort(kind="stable")
