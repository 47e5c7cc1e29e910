"""A layer's input sums, from x, and the way back from their gradient."""

from typing import Any, NamedTuple

import numpy as np

from rnnops.arrays import Array
from rnnops.cuda import variants
from rnnops.cuda.arguments import FLOAT32, Format, Sharing
from rnnops.cuda.device import Buffer, Launch
from rnnops.cuda.problem import LayerProblem, pieces
from rnnops.cuda.weights import Converted, LayerWeights, format_of

_SHARE = Launch(variants.SHARE, variants.SIMPLE_THREADS)


class Operands(NamedTuple):
    """What the input product multiplied."""

    x: Converted
    weight_ih: Converted


class Inputs:
    """The sums are float32, and their gradient `da` is in the products' format.

    Both are [steps, batch, directions, gates x hidden size]. A layer that has no `weight_ih` is
    given an x that is already projected, which each direction reads.
    """

    def __init__(self, problem: LayerProblem, weights: LayerWeights) -> None:
        self._device, self._number = weights.device, problem.number
        self._directions, self._gate_rows = problem.directions, problem.gate_rows
        self._width = problem.directions * problem.gate_rows
        self._inputs = weights.shapes.get("weight_ih", (problem.gate_rows,))[-1]

    def forward(
        self, x: Array, weight_ih: Converted | None, masked: int
    ) -> tuple[Buffer, Operands | None]:
        """Given the address of lengths in `masked`, the operands hold zeros past each length."""
        device, number, inputs, width = self._device, self._number, self._inputs, self._width
        positions = x.size // inputs
        if weight_ih is None and self._directions == 1:
            widened = Converted(device, [x], FLOAT32)
            widened.load()
            return widened, None
        device.make_room(width, size := positions * width * FLOAT32.size)
        sums = device.allocate(size)
        if weight_ih is None:
            source = device.address(x), format_of(x.dtype), 1
            self._share(positions, source, (sums.ptr, FLOAT32, self._directions))
            return sums, None
        rounded = Converted(device, [x], number, masked)
        rounded.load()
        left, right = (rounded.ptr, inputs, False), (weight_ih.ptr, inputs, True)
        device.multiply((positions, width, inputs), left, right, number, sums.ptr, FLOAT32)
        return sums, Operands(rounded, weight_ih)

    def backward(
        self,
        da: int,
        operands: Operands | None,
        steps: int,
        batch: int,
        dtype: np.dtype[Any],
        need_dx: bool,
    ) -> tuple[Array | None, Array | None]:
        """The gradients of x, and of all directions' `weight_ih`."""
        device, number, inputs, width = self._device, self._number, self._inputs, self._width
        positions, result, address = steps * batch, format_of(dtype), device.address
        dx = device.xp.empty((steps, batch, inputs), dtype) if need_dx else None
        if operands is None:
            if dx is not None:
                self._share(positions, (da, number, self._directions), (address(dx), result, 1))
            return dx, None
        if dx is not None:
            left, right = (da, width, False), (operands.weight_ih.ptr, inputs, False)
            device.multiply((positions, inputs, width), left, right, number, address(dx), result)
        dweight = device.xp.empty((self._directions, self._gate_rows, inputs), dtype)
        left, right = (da, width, True), (operands.x.ptr, inputs, False)
        device.multiply((width, inputs, positions), left, right, number, address(dweight), result)
        return dx, dweight

    def _share(
        self, positions: int, source: tuple[int, Format, int], target: tuple[int, Format, int]
    ) -> None:
        """Each end is an address, its format, and how many rows it has for each position."""
        (read, given, terms), (written, wanted, copies) = source, target
        size = positions * self._gate_rows
        self._device.launcher(_SHARE)(
            (pieces(size, _SHARE.threads), 1, 1),
            Sharing(read, written, size, self._gate_rows, terms, copies, given.code, wanted.code),
        )
