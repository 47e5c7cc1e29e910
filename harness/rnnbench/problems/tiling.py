"""A huge call that repeats part of a small one, so that the reference runs only the small one.

Rows are independent, so any may be repeated. Steps may be once the input is periodic and the cell
has forgotten how the sequence began.
"""

from typing import NamedTuple, Self

import numpy as np

from rnnops.arrays import Array

# Primes, so that no index which wraps at a power of two finds the same values again.
_ROW_PERIOD, _STEP_PERIOD = 7, 11
_OWN_ROWS = 3  # at each end
OWN_STEPS = 6  # at each end. Only these are pulled on, and every row ends within the last of them
_FORGETTING_STEPS = 128


class Axis(NamedTuple):
    """Of `size` places, those from `start` on repeat with `period`, up to the small one's rest."""

    size: int
    small: int
    start: int = 0
    period: int = 1

    @classmethod
    def of(cls, size: int, before: int, period: int, after: int) -> Self:
        if size < before + 2 * period + after:
            return cls(size, size)
        return cls(size, before + period + after + (size - before - after) % period, before, period)

    @property
    def added(self) -> int:
        return self.size - self.small

    @property
    def repeated(self) -> slice:
        """In the small one."""
        return slice(self.start, self.start + self.period * bool(self.added))

    def with_copies(self, copies: int) -> Self:
        return self._replace(size=self.small + min(copies * self.period, self.added))

    def sources(self) -> Array:
        """For each place, the small one's place that it copies."""
        copies = self.start + np.arange(self.added) % self.period
        return np.insert(np.arange(self.small), self.start, copies)

    def folded(self, array: Array, axis: int, choose: np.ufunc) -> Array:
        """Down to the small size, by choosing among the copies of each value."""
        if not self.added:
            return array
        borders = [self.start, self.start + self.added + self.period]
        before, copies, after = np.split(np.moveaxis(array, axis, 0), borders)
        chosen = choose.reduce(copies.reshape(-1, self.period, *copies.shape[1:]))
        return np.moveaxis(np.concatenate([before, chosen, after]), 0, axis)


class Tiling(NamedTuple):
    steps: Axis
    rows: Axis

    @classmethod
    def of(cls, steps: int, batch: int, forwards: bool, backwards: bool) -> Self:
        """The two flags say which ways anything is carried, whether states or gradients."""
        before, after = (OWN_STEPS + _FORGETTING_STEPS * each for each in (forwards, backwards))
        rows = Axis.of(batch, _OWN_ROWS, _ROW_PERIOD, _OWN_ROWS)
        return cls(Axis.of(steps, before, _STEP_PERIOD, after), rows)

    def spread(self, sequence: Array) -> Array:
        return self.spread_state(sequence.take(self.steps.sources(), axis=0))

    def spread_state(self, state: Array) -> Array:
        return state.take(self.rows.sources(), axis=1)

    def spread_lengths(self, lengths: Array) -> Array:
        longer: Array = np.where(lengths > 0, lengths + self.steps.added, 0).astype(lengths.dtype)
        return longer[self.rows.sources()]

    def folded(self, sequence: Array, choose: np.ufunc) -> Array:
        return self.folded_state(self.steps.folded(sequence, 0, choose), choose)

    def folded_state(self, state: Array, choose: np.ufunc) -> Array:
        return self.rows.folded(state, 1, choose)
