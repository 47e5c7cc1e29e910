"""The traced derivative against differences of `step` itself.

The reference and the kernels both use that derivative, so a fault in it could hide on both sides.
"""

from functools import lru_cache

import numpy as np

from rnnops.arrays import Array
from rnnops.cells.base import Cell
from rnnops.cells.stepping import run_step
from rnnops.cells.tracing import cut, trace
from rnnops.errors import Error
from rnnops.values import on_arrays

_POINTS = 192
_NUDGE = 1e-6


class DerivativeError(Error, AssertionError):
    """The tracer has a fault."""


@lru_cache(maxsize=1024)
@np.errstate(all="ignore")
def check_derivative(cell: Cell) -> None:
    """At random points. One that lies on a kink, or outside the step's domain, is passed over."""
    gates, carried = len(cell.gates), 1 + len(cell.states)
    names = [f"{side}.{gate}" for side in "au"[: 1 + cell.recurrent] for gate in cell.gates]
    names += [f"state.{name}" for name in ("h", *cell.states)]
    names += [f"vectors.{name}" for name in cell.vectors]
    generator = np.random.default_rng(0)
    points = generator.normal(size=(len(names), _POINTS)) * generator.choice([0.3, 1, 4], _POINTS)
    points[:, ::3] = np.abs(points[:, ::3])  # for a step that takes roots or logarithms
    pulls = generator.normal(size=(carried, _POINTS))

    def loss(inputs: Array) -> Array:
        a, u, state, vectors = cut(list(inputs), gates, gates * cell.recurrent, carried)
        results = run_step(cell, on_arrays, a, u or None, state, vectors)
        return np.array(np.broadcast_arrays(*(pulls[i] * results[i] for i in range(carried))))

    nudges = _NUDGE * np.eye(len(names))[:, :, None]  # [input, the one that is nudged, point]
    low, middle, high = (loss(points[:, None] + sign * nudges) for sign in (-1, 0, 1))
    left, right = (middle - low).sum(axis=0) / _NUDGE, (high - middle).sum(axis=0) / _NUDGE
    slack = 1e-4 * np.abs(left) + 1e-7 * (1 + np.abs(middle).sum(axis=0))
    traced = _traced_gradients(cell, points, pulls)
    left, right, slack = (np.broadcast_to(each, traced.shape) for each in (left, right, slack))
    wrong = (np.abs(left - right) <= slack) & (np.abs(traced - (left + right) / 2) > 2 * slack)
    if wrong.any():
        index, point = np.argwhere(wrong)[0]
        raise DerivativeError(
            f"the traced slope of {cell.name} by {names[index]} is {traced[index, point]:.6g}, "
            f"where differences of its step give {left[index, point]:.6g}"
        )


def _traced_gradients(cell: Cell, points: Array, pulls: Array) -> Array:
    """With a row for each of a, u, the state and the vectors, as `points` has."""
    traced, gates = trace(cell), len(cell.gates)
    places, count = list(traced.traits.recurrent_sums), traced.traits.sums
    sums = np.zeros((count, _POINTS))
    sums[:gates] = points[:gates]
    sums[places] += points[gates : gates + len(places)]
    results = traced.backward.run(on_arrays, [*sums, *points[gates + len(places) :], *pulls])
    rows = [*range(gates), *places, *range(count, len(results))]
    return np.array([np.broadcast_to(results[row], _POINTS) for row in rows])
