"""The inputs of timed calls. No two are alike, so a kernel gains nothing by remembering one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rnnbench.problems.problem import Problem
from rnnbench.workers.devices import TimingDevice
from rnnops.arrays import Array

_ALIGNMENT = 32  # values, so that each array lies alike in its cache lines in every process
_MOST_INPUTS, _MOST_BYTES = 256, 2**24  # of those that are made at once
_INPUTS_A_DRAW = 4096  # windows on one draw of random factors
_WHISPER = 1e-3


class Inputs:
    """`x`, `h0`, `c0` and `dy` are parts of one buffer, which `write` gives other values.

    A new input is the problem's own, with each value multiplied by a random factor. The state of
    a declared cell is left as it is, since the cell may never reach a multiple of it.
    """

    def __init__(self, problem: Problem, device: TimingDevice) -> None:
        self._device, self._precision = device, problem.precision
        given = [problem.x, problem.h0, problem.c0, problem.dy]
        sizes = [0 if each is None else each.size for each in given]
        starts = np.cumsum([0, *(size + -size % _ALIGNMENT for size in sizes)])
        places = [slice(start, start + size) for start, size in zip(starts, sizes, strict=False)]
        self._known = np.zeros(starts[-1], np.float64 if self._precision == "float64" else "f")
        for array, place in zip(given, places, strict=True):
            self._known[place] = () if array is None else array.ravel()
        self._varied = self._known
        if not problem.x.any():  # silence, which no factor would change
            self._varied = np.where(self._known, self._known, _WHISPER)
        self._fixed = slice(starts[1], starts[3]) if problem.fixed_state else None

        # A user's input keeps its zeros and signs, which a kernel's speed may depend on.
        self._least_factor = 0 if problem.own_input else -2
        self._generator = np.random.default_rng()  # unseeded: no process tells another's inputs
        self._windows = np.empty((0, len(self._known)), np.float32)
        most = max(1, min(_MOST_INPUTS, _MOST_BYTES // self._known.nbytes))
        self._room = np.empty((most, len(self._known)), self._known.dtype)
        self._ready: Sequence[Any] = []

        # Not the known values, which a kernel that reads its arrays only once would get right.
        first = self._varied * self._factors(1)[0]
        first[self._fixed or slice(0)] = 0
        buffer = device.put(first, self._precision)
        self.write = device.writer(buffer)
        x, self.h0, self.c0, self.dy = (
            None if array is None else buffer[place].reshape(array.shape)
            for array, place in zip(given, places, strict=True)
        )
        assert x is not None
        self.x = x

    def stock(self, count: int) -> None:
        """Make up to so many inputs now, so that no pause comes between their calls."""
        made = self._room[:count]
        np.multiply(self._varied, self._factors(len(made)), out=made)
        if self._fixed:
            made[:, self._fixed] = self._known[self._fixed]
        self._ready = self._device.rows(made, self._precision)

    def take(self, count: int) -> Sequence[Any]:
        """From one to `count` new inputs, for `write`. They last until the next are asked for."""
        if not self._ready:
            self.stock(count)
        taken, self._ready = self._ready[:count], self._ready[count:]
        return taken

    def known(self) -> Any:
        """The problem's own input, whose results the parent knows."""
        return self._device.rows(self._known[None], self._precision)[0]

    def disguised(self) -> Any:
        """The same but for some last bits, which the bounds allow for and a lookup does not."""
        bits = self._known.view(f"i{self._known.itemsize}")
        values = (bits ^ ((self._factors(1) > 1) & (self._known != 0))).view(self._known.dtype)
        return self._device.rows(values, self._precision)[0]

    def _factors(self, count: int) -> Array:
        if len(self._windows) < count:
            size = len(self._known)
            drawn = self._generator.random(size + _INPUTS_A_DRAW, np.float32)
            drawn = self._least_factor + (2 - self._least_factor) * drawn
            self._windows = sliding_window_view(drawn, size)
        factors, self._windows = self._windows[:count], self._windows[count:]
        return factors
