"""The gradients of a layer's recurrent weights, biases and vectors, from what its passes left."""

from typing import Any, NamedTuple

import numpy as np

from rnnops.arrays import Array
from rnnops.cuda import variants
from rnnops.cuda.arguments import Call, RowSum
from rnnops.cuda.device import Launch
from rnnops.cuda.problem import LayerProblem, pieces
from rnnops.cuda.weights import LayerWeights, format_of

_SUM_ROWS = Launch(variants.SUM_ROWS, variants.SIMPLE_THREADS)


class _Block(NamedTuple):
    """Adjacent rows of a recurrent weight that belong to one product of one head."""

    product: int
    head: int
    weight: str
    offset: int  # of its first number in that weight
    first_output: int  # among the product's
    outputs: int
    depth: int
    pitch: int  # the numbers between its vectors going forward
    back_pitch: int  # and going back


def _blocks(problem: LayerProblem) -> list[_Block]:
    """With several heads, a head's rows are adjacent only within a gate."""
    heads, blocks = problem.heads, []
    for product, m in enumerate(problem.matrices):
        outputs = m.outputs if heads == 1 else m.width
        sizes = outputs, m.depth, problem.pitch(m), problem.pitch(m.transposed())
        for first in range(0, m.outputs, outputs):
            for head in range(heads):
                offset = m.offset + (first * heads + head * outputs) * m.depth
                blocks.append(_Block(product, head, m.weight, offset, first, *sizes))
    return blocks


class GradientProducts:
    def __init__(self, problem: LayerProblem, weights: LayerWeights) -> None:
        self._device, self._shapes, self._number = weights.device, weights.shapes, problem.number
        self._directions, self._heads = problem.directions, problem.heads
        self._rounds, self._blocks = len(problem.matrices), _blocks(problem)
        self._recurrent = dict.fromkeys(each.weight for each in problem.matrices)
        rows = problem.gate_rows
        # `totals` in arguments.cuh
        self.totals_width = 2 * rows + problem.equations.vectors * problem.units
        places = {
            "bias_ih": slice(rows),
            "bias_hh": slice(rows, 2 * rows),
            weights.unit_vectors: slice(2 * rows, None),
        }
        self._totals = {name: place for name, place in places.items() if name in self._shapes}

    def __call__(
        self, forward: Call, backward: Call, dtype: np.dtype[Any]
    ) -> list[dict[str, Array]]:
        """For each direction, the gradients by name."""
        device, number, result = self._device, self._number, format_of(dtype)
        empty, address, multiply = device.xp.empty, device.address, device.multiply
        positions, shapes = backward.steps * backward.batch, self._shapes

        totals = empty((self._directions, self.totals_width), dtype)
        device.launcher(_SUM_ROWS)(
            (pieces(self.totals_width, _SUM_ROWS.threads), 1, self._directions),
            RowSum(
                backward.totals, address(totals), backward.batch, self.totals_width, result.code
            ),
        )

        gradients = []
        for direction in range(self._directions):
            arrays = {name: empty(shapes[name], dtype) for name in self._recurrent}
            # Each matrix's gradient is its backward vectors, transposed, times its forward ones.
            for each in self._blocks:
                skipped = (direction * self._heads + each.head) * positions * number.size
                back = backward.vectors[self._rounds - 1 - each.product]
                back += skipped * each.back_pitch + each.first_output * number.size
                left = (back, each.back_pitch, True)
                right = (forward.vectors[each.product] + skipped * each.pitch, each.pitch, False)
                target = address(arrays[each.weight]) + each.offset * result.size
                multiply((each.outputs, each.depth, positions), left, right, number, target, result)
            for name, place in self._totals.items():
                total = totals[direction, place]
                arrays[name] = total if len(shapes[name]) == 1 else total.reshape(shapes[name])
            gradients.append(arrays)
        return gradients
