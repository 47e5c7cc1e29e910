"""A contestant's turn: one sample of its time, and evidence that the timed calls were right."""

import gc
import math
from dataclasses import dataclass, field
from functools import cache
from random import Random
from statistics import fmean, median
from time import perf_counter
from typing import Any

from rnnbench.timing.calls import StreamingCall, TimedCall
from rnnbench.timing.evidence import Chunk, Evidence, Places, values_at

WARM_UP_SECONDS = 0.005  # to refill the caches and wake the threads after another's turn
SAMPLE_SECONDS = 0.005
LONG_CALL_SECONDS = 0.05  # a cold start is lost in such a call, so it gets no warm-up


@dataclass(frozen=True)
class Turn:
    seconds: float  # of one call
    evidence: Evidence | None
    steps: list[float] = field(default_factory=list)  # each call of a stream
    confined: bool = False


class Clock:
    """Each call is timed by itself, so that the writing of its input is not."""

    def __init__(self, call: TimedCall, places: Places) -> None:
        self._call, self._places = call, places
        self._random = Random()  # unseeded, so that no kernel can foresee a check
        self._seconds = 0.0  # of one call, as last seen
        self._unchecked_turns = self._random.randint(1, 2)

    def take_turn(self) -> Turn:
        gc.disable()
        try:
            return self._take_turn()
        finally:
            gc.enable()

    def check(self) -> Evidence:
        """Evidence of one more call."""
        return self._checked(self._call.inputs.disguised())[1]

    def _take_turn(self) -> Turn:
        known = self._call.inputs.disguised()  # now, so that no pause comes before its call
        if self._seconds < LONG_CALL_SECONDS:
            self._warm_up()
        calls = math.ceil(SAMPLE_SECONDS / self._seconds)
        evidence = None
        if calls == 1 and self._unchecked_turns:  # or the known input would be the only one timed
            self._unchecked_turns -= 1
            times = self._times(1)
        else:
            self._unchecked_turns = self._random.randint(1, 2)
            before = self._random.randrange(calls)
            times = self._times(before)
            seconds, evidence = self._checked(known)
            times = [*times, *self._times(calls - before - 1)] or [seconds]
        self._seconds = fmean(times)
        return Turn(self._seconds, evidence, times if isinstance(self._call, StreamingCall) else [])

    def _warm_up(self) -> None:
        """It leaves the least time that a call took."""
        if self._seconds:
            self._call.inputs.stock(math.ceil(3 * WARM_UP_SECONDS / self._seconds) + 2)
        start = perf_counter()
        (least,) = self._times(1)
        # Weights that fill the last cache take about three passes to settle in it.
        until = start + max(WARM_UP_SECONDS, 3 * min(least, WARM_UP_SECONDS))
        while (left := until - perf_counter()) > 0:
            least = min(least, *self._times(math.ceil(left / least / 2)))
        self._seconds = least

    def _times(self, calls: int) -> list[float]:
        call, times = self._call, list[float]()
        feed, run, clock, add = call.feed, call.run, perf_counter, times.append
        while len(times) < calls:
            for values in call.inputs.take(calls - len(times)):
                feed(values)
                start = clock()
                run()
                add(clock() - start)
        reading = _seconds_to_read_the_clock()
        return [max(each - reading, each / 2) for each in times]

    def _checked(self, known: Any) -> tuple[float, Evidence]:
        """A stream's state is not known beforehand, so its evidence holds that too."""
        call = self._call
        if not isinstance(call, StreamingCall):
            call.feed_known(known)
            seconds, results = self._time_and_results()
            return seconds, values_at(self._places, *results)
        call.feed(*call.inputs.take(1))
        _, ((_, h0, c0), _) = self._time_and_results()
        call.feed(*call.inputs.take(1))
        x = call.device.fetch(call.inputs.x)
        seconds, (outputs, _) = self._time_and_results()
        return seconds, Chunk(x, h0, c0, outputs)

    def _time_and_results(self) -> tuple[float, Any]:
        run, start = self._call.run, perf_counter()
        returned = run()
        return perf_counter() - start, self._call.results(returned)


@cache
def _seconds_to_read_the_clock() -> float:
    """About 50 ns, which would be 3% of the shortest steps."""
    clock, readings = perf_counter, []
    for _ in range(501):
        start = clock()
        readings.append(clock() - start)
    return median(readings)
