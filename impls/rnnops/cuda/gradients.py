"""The gradients of a layer's input and weights, from what its two passes have left behind."""

from typing import Any, NamedTuple

import numpy as np

from rnnops.arrays import Array
from rnnops.cuda import variants
from rnnops.cuda.arguments import Call, RowSum
from rnnops.cuda.device import Launch
from rnnops.cuda.problem import Problem, pieces
from rnnops.cuda.weights import LayerWeights, format_of
from rnnops.rnn import Weights

_SUM_ROWS = Launch(variants.SUM_ROWS, variants.SIMPLE_THREADS)


class _Product(NamedTuple):
    """A recurrent matrix, and the numbers between its vectors going forward and going back."""

    weight: str
    offset: int
    outputs: int
    depth: int
    pitch: int
    back_pitch: int


class GradientProducts:
    def __init__(self, problem: Problem, weights: LayerWeights) -> None:
        self._device, self._shapes, self._number = weights.device, weights.shapes, problem.number
        self._directions = problem.directions
        self._gate_rows, self._inputs = weights.shapes["weight_ih"]
        self.totals_width = 2 * self._gate_rows + 3 * problem.hidden  # `totals` in arguments.cuh
        self._products = [
            _Product(
                m.weight,
                m.offset,
                m.outputs,
                m.depth,
                problem.pitch(m),
                problem.pitch(m.transposed()),
            )
            for m in problem.matrices
        ]
        self._recurrent = dict.fromkeys(each.weight for each in self._products)

    def __call__(
        self, forward: Call, backward: Call, x: int, weight_ih: int, dtype: np.dtype[Any]
    ) -> tuple[Array, tuple[Weights, ...]]:
        """`x` and `weight_ih` are the addresses of what the input product multiplied."""
        device, number, result = self._device, self._number, format_of(dtype)
        empty, address, multiply = device.xp.empty, device.address, device.multiply
        directions, rows, inputs = self._directions, self._gate_rows, self._inputs
        positions, sums, da = (
            backward.steps * backward.batch,
            directions * rows,
            backward.input_sums,
        )

        dx = empty((backward.steps, backward.batch, inputs), dtype)
        left, right = (da, sums, False), (weight_ih, inputs, False)
        multiply((positions, inputs, sums), left, right, number, address(dx), result)
        dweight_ih = empty((directions, rows, inputs), dtype)
        left, right = (da, sums, True), (x, inputs, False)
        multiply((sums, inputs, positions), left, right, number, address(dweight_ih), result)
        totals = empty((directions, self.totals_width), dtype)
        device.launcher(_SUM_ROWS)(
            (pieces(self.totals_width, _SUM_ROWS.threads), 1, directions),
            RowSum(
                backward.totals, address(totals), backward.batch, self.totals_width, result.code
            ),
        )

        gradients = []
        for direction in range(directions):
            arrays = {name: empty(self._shapes[name], dtype) for name in self._recurrent}
            skipped = direction * positions * number.size
            # Each matrix's gradient is its backward vectors, transposed, times its forward ones.
            for index, each in enumerate(self._products):
                back = backward.vectors[len(self._products) - 1 - index]
                left = (back + skipped * each.back_pitch, each.back_pitch, True)
                right = (forward.vectors[index] + skipped * each.pitch, each.pitch, False)
                target = address(arrays[each.weight]) + each.offset * result.size
                multiply((each.outputs, each.depth, positions), left, right, number, target, result)
            if "bias_ih" in self._shapes:
                arrays["bias_ih"] = totals[direction, :rows]
                arrays["bias_hh"] = totals[direction, rows : 2 * rows]
            if "peepholes" in self._shapes:
                arrays["peepholes"] = totals[direction, 2 * rows :].reshape(3, -1)
            gradients.append(Weights(dweight_ih[direction], **arrays))
        return dx, tuple(gradients)
