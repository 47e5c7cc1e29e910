"""The checks that strain a kernel: a huge call, a thousand calls, and calls at the same time."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle, islice, pairwise
from time import monotonic, process_time

import numpy as np

from rnnbench.conformance.calling import (
    Bench,
    Calls,
    Observation,
    Returned,
    bare,
    call,
    kept,
    on_host,
    once,
)
from rnnbench.problems.problem import Problem
from rnnbench.problems.tokens import CONCURRENT_CALLS, SOAK_CALLS
from rnnbench.workers.devices import device_for
from rnnops import CompiledRNN, UnsupportedError
from rnnops.arrays import Array
from rnnops.reference.parts import exact, named_arrays

# A slow kernel is not a wrong one, so it is spared a check that could run into the timeout.
_SECONDS, _SECONDS_IF_REQUESTED = 5.0, 25.0
_MOST_STRETCH = 4  # how much longer it may take on a busy machine
_TRIAL_SHARE = 64  # so much less than a huge call is timed first
_WARM_CALLS = 100  # in which caches and pools may fill
_LEAK_BYTES = 512  # a call
_LEAK_ROUNDS = 3


class _Allowance:
    """A check's time, from now on. Waiting for a CPU does not count, so load changes no outcome."""

    def __init__(self, bench: Bench, problem: Problem) -> None:
        seconds = _SECONDS_IF_REQUESTED if problem.requested else _SECONDS
        self.seconds = min(seconds, bench.timeout / 2)
        self._most_wall_seconds = min(_MOST_STRETCH * seconds, bench.timeout / 2)
        self._wall, self._cpu = monotonic(), process_time()

    @property
    def share_used(self) -> float:
        wall, cpu = monotonic() - self._wall, process_time() - self._cpu
        return max(min(wall, cpu) / self.seconds, wall / self._most_wall_seconds)

    def too_little_for(self, what: str) -> Observation:
        return Observation("", 0, unfinished=f"{what} would take it over {self.seconds:g} s")


def tiled(bench: Bench, problem: Problem) -> Calls:
    if problem.tiling is None:
        yield from once(bench, problem)
        return
    steps, rows = problem.tiling
    extent = f"{steps.size:,} steps of {rows.size:,} row{'s' * (rows.size != 1)}"
    with suppress(UnsupportedError):  # it may take the huge size and not these
        yield from once(bench, problem)
        if _share_of_allowance_needed(bench, problem) > 1:
            yield _Allowance(bench, problem).too_little_for(extent)
            return
    huge = problem.spread()
    lent = bench.lend(huge)
    returned = on_host(call(bench.compile(lent.rnn), lent))
    if not huge.fits(returned):
        yield Observation("", 0, complaint="its results have the wrong shapes in a huge call")
        return
    for choose in (np.minimum, np.maximum):  # if these two are right, so are all
        yield Observation("in a huge call", 0, *problem.folded(returned, choose))


def _share_of_allowance_needed(bench: Bench, problem: Problem) -> float:
    assert problem.tiling
    name, axis = max(zip(("steps", "rows"), problem.tiling, strict=True), key=lambda e: e[1].added)
    fewer = axis.with_copies(axis.added // axis.period // _TRIAL_SHARE)
    lent = bench.lend(problem.spread(problem.tiling._replace(**{name: fewer})))
    run, shares = bench.compile(lent.rnn), []
    for _ in range(2):  # the first call may compile
        allowance = _Allowance(bench, problem)
        bare(run, lent)
        shares.append(allowance.share_used)
    return min(shares) * axis.size / fewer.size


class _Outlier:
    """Of many calls on one problem, the first and the one that differs from it most."""

    def __init__(self, run: CompiledRNN, problem: Problem, index: int) -> None:
        self._run, self._problem, self._index = run, problem, index
        self._first = self._farthest = kept(call(run, problem))
        self._values, self._distance = _flat(self._first), 0.0

    def call_again(self) -> None:
        returned = bare(self._run, self._problem)
        values = _flat(returned)
        if values.tobytes() == self._values.tobytes():
            return
        if (distance := self._distance_of(values)) > self._distance:
            self._farthest, self._distance = kept(returned), distance

    @np.errstate(all="ignore")
    def _distance_of(self, values: Array) -> float:
        if values.shape != self._values.shape:
            return np.inf
        differs = (values != self._values) & ~(np.isnan(values) & np.isnan(self._values))
        distance = float(np.abs(values - self._values)[differs].max(initial=0))
        return np.inf if np.isnan(distance) else distance

    def observations(self, label: str) -> Calls:
        yield Observation("", self._index, *self._first)
        yield Observation(label, self._index, *self._farthest)


def _flat(returned: Returned) -> Array:
    return np.concatenate([exact(each).ravel() for each in named_arrays(*returned).values()])


def soak(bench: Bench, *problems: Problem) -> Calls:
    lent = [bench.lend(problem) for problem in problems]
    run, device = bench.compile(lent[0].rnn), device_for(bench.implementation)
    outliers = [_Outlier(run, each, index) for index, each in enumerate(lent)]
    allowance, calls = _Allowance(bench, lent[0]), SOAK_CALLS - _WARM_CALLS

    def held_after(count: int, collect: bool = False) -> int:
        for outlier in islice(cycle(outliers), count):
            if allowance.share_used > 1:
                raise _OutOfTime
            outlier.call_again()
        if collect:
            gc.collect()
        return device.held_bytes()

    try:
        before = held_after(_WARM_CALLS)
        has_grown = held_after(calls) - before > _LEAK_BYTES * calls  # an allocator may, once
        if has_grown and not _keeps_freed_memory():
            allowance.seconds *= 2
            held = [held_after(count, collect=True) for count in (0, *[calls] * _LEAK_ROUNDS)]
            if all(later - earlier > _LEAK_BYTES * calls for earlier, later in pairwise(held)):
                yield Observation("", 0, complaint="its memory grows with every call")
    except _OutOfTime:
        yield allowance.too_little_for("so many calls")
    for outlier in outliers:
        yield from outlier.observations("in one of many calls")


def _keeps_freed_memory() -> bool:
    """AddressSanitizer holds hundreds of megabytes back, which would look like a leak."""
    return hasattr(ctypes.CDLL(None), "__asan_init")


class _OutOfTime(Exception):
    pass


def concurrent(bench: Bench, *problems: Problem) -> Calls:
    """A thread for each problem. The last has a kernel of its own, and the others share one."""
    lent = [bench.lend(problem) for problem in problems]
    shared, other = bench.compile(lent[0].rnn), bench.compile(lent[-1].rnn)
    if not any(getattr(e, "thread_safe", False) for e in (bench.implementation, shared.kernel)):
        raise UnsupportedError("it does not set thread_safe = True")
    runs = [*[shared] * (len(lent) - 1), other]
    outliers = list(map(_Outlier, runs, lent, range(len(lent))))
    calls, allowance = [0] * len(lent), _Allowance(bench, lent[0])

    def keep_calling(index: int) -> None:
        """Until all have made their calls, or the quickest might be done before the next starts."""
        try:
            while min(calls) < CONCURRENT_CALLS // len(lent) and allowance.share_used < 1:
                outliers[index].call_again()
                calls[index] += 1
        finally:
            calls[index] = CONCURRENT_CALLS

    with _frequent_switches(), ThreadPoolExecutor(len(lent)) as pool:
        list(pool.map(keep_calling, range(len(lent))))
    for outlier in outliers:
        yield from outlier.observations("while other threads call it")


@contextmanager
def _frequent_switches() -> Iterator[None]:
    """Or a kernel in Python would mostly finish a call before another thread got to run."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(2e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)
