"""Where a declared step's results may jump: at a comparison, or at the ends of a precision's range.

The traced derivative has a comparison for each kink, so no function is known here by its name.
Whether a close comparison matters is found by turning it the other way. Many do not: the two
branches may meet, or the equations may cancel the difference.
"""

from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import numpy as np

from rnnops.arrays import Array
from rnnops.bounds.arithmetic import Arithmetic, finite_part
from rnnops.reference.declared import Equations
from rnnops.values import COMPARISONS, Compute, on_arrays


@dataclass(frozen=True)
class Observed:
    """One evaluation of a step's equations."""

    results: list[Array]
    compared: list[tuple[Any, Any]]  # the operands of each comparison, in order

    @classmethod
    def of(cls, equations: Equations, compute: Compute) -> Self:
        compared = []

        def noting(operation: str, *operands: Any) -> Any:
            if operation in COMPARISONS:
                compared.append(operands)
            return compute(operation, *operands)

        return cls(equations(noting), compared)


class Switches:
    """The comparisons of one exact step, and how far noise moved them and the step's results."""

    def __init__(self, equations: Equations, exact: Observed, valid: Array, backward: bool) -> None:
        self.backward = backward
        self._equations = equations
        self._exact = exact
        self._valid = valid
        comparisons, (batch, units) = len(exact.compared), exact.results[0].shape
        # An exact tie, as n == 0, is not.
        self._movable = np.zeros((comparisons, batch, units), bool)
        self._moved = np.zeros((comparisons, batch, 1))  # the most in a row, relative to `_scale`
        self._strayed = np.zeros((batch, 1))  # the most that a result did with no comparison turned

    def note(self, noisy: Observed) -> None:
        turned = np.zeros(self._movable.shape[1:], bool)
        for index, ((x, y), (noisy_x, noisy_y)) in enumerate(
            zip(self._exact.compared, noisy.compared, strict=True)
        ):
            gap, noisy_gap = x - y, noisy_x - noisy_y
            moved = np.broadcast_to(
                finite_part(np.abs(noisy_gap - gap) / _scale(x, y)), turned.shape
            )
            self._movable[index] |= moved > 0
            self._moved[index] = np.maximum(self._moved[index], _row_max(moved))
            turned |= np.sign(gap) != np.sign(noisy_gap)
        strayed = np.where(turned, 0, finite_part(_distance(noisy.results, self._exact.results)))
        self._strayed = np.maximum(self._strayed, _row_max(strayed))

    def rows_at_risk(self, arithmetic: Arithmetic, skip: Array) -> Array:
        """Those where rounding could turn a comparison, and so do more than it does anyway."""
        rows = np.zeros_like(skip)
        for index, (x, y) in enumerate(self._exact.compared):
            gap = np.abs(x - y)
            moved = np.maximum(self._moved[index], arithmetic.absolute) * _scale(x, y)
            close = self._movable[index] & (gap <= arithmetic.factor * moved)
            close &= self._valid & ~(skip | rows)[:, None]
            if not close.any():
                continue
            size = _row_max(finite_part(_distance(self._exact.results, None)))
            usual = np.maximum(self._strayed, arithmetic.relative * size)
            usual = usual if self.backward else np.maximum(usual, moved / 2)
            # Where the branches meet, the jump shrinks with the gap, which must be closed first.
            jump = _distance(self._turning(index), self._exact.results)
            rows |= (close & (jump * moved > 2 * usual * np.maximum(gap, moved))).any(axis=1)
        return rows

    def _turning(self, index: int) -> list[Array]:
        comparisons = count()

        def compute(operation: str, *operands: Any) -> Any:
            value = on_arrays(operation, *operands)
            return 1 - value if operation in COMPARISONS and next(comparisons) == index else value

        return self._equations(compute)


def harmed_by_range(equations: Equations, exact: list[Array], arithmetic: Arithmetic) -> Array:
    """The rows whose results change if values overflow or underflow on the way."""

    def limited(operation: str, *operands: Any) -> Any:
        value = on_arrays(operation, *operands)
        size = np.abs(value)
        if size.max(initial=0) <= arithmetic.roomy and size.min(initial=1) >= arithmetic.least:
            return value
        value = np.where(size > arithmetic.roomy, value * np.inf, value)
        return np.where(size < arithmetic.least, 0, value)

    allowed = arithmetic.absolute + arithmetic.relative * finite_part(_distance(exact, None))
    harmed: Array = _distance(equations(limited), exact) > allowed
    return np.asarray(harmed.any(axis=1))


def _scale(x: Any, y: Any) -> Any:
    return np.maximum(np.maximum(np.abs(x), np.abs(y)), 1)


def _row_max(values: Array) -> Array:
    largest: Array = values.max(axis=1, keepdims=True, initial=0)
    return largest


def _distance(results: list[Array], exact: list[Array] | None) -> Array:
    """The largest for each unit; from zero without `exact`. A new NaN is infinitely far."""
    distance = np.zeros(results[0].shape)
    for index, values in enumerate(results):
        origin = values * 0 if exact is None else exact[index]
        apart = np.abs(values - origin)
        if not np.isfinite(apart).all():
            apart = np.where(np.isfinite(origin), np.where(np.isnan(apart), np.inf, apart), 0)
        np.maximum(distance, apart, out=distance)
    return distance
