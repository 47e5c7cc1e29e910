"""Holding a worker to `--threads`, whether or not its kernel heeds the number."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from time import perf_counter, process_time
from typing import TypeVar

_T = TypeVar("_T")
_SPARE_CPUS = 0.1  # for threads that only wake up and go back to sleep
_SECONDS_TO_CONFIRM = 0.1  # other threads' times are counted in ticks, too coarse for one turn


class Ceiling:
    """A process that keeps to its threads is left free, so the system can still place them well."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._cpus: list[int] = []  # once it has been confined

    @property
    def has_confined(self) -> bool:
        return bool(self._cpus)

    def within(self, turn: Callable[[], _T]) -> _T:
        """A turn that kept more CPUs busy is taken again, on only so many."""
        if self._cpus:
            self._confine()  # a runtime may have started threads since, and pinned them itself
            return turn()
        if self._threads >= len(os.sched_getaffinity(os.getppid())):
            return turn()
        # The time of other processes is not counted, so those that have any are confined too.
        for seconds in (0, _SECONDS_TO_CONFIRM):
            result, busy = _with_busy_cpus(turn, seconds)
            if _children(os.getpid()):
                break
            if busy <= self._threads + _SPARE_CPUS:
                return result
        self._cpus = _choose_cpus(self._threads)
        return self.within(turn)

    def _confine(self) -> None:
        for thread in _threads_of_family(os.getpid()):
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, self._cpus)


def _with_busy_cpus(turn: Callable[[], _T], seconds: float) -> tuple[_T, float]:
    """The last of as many turns as fill the time, and how many CPUs they kept busy."""
    start, used = perf_counter(), process_time()
    result = turn()
    while perf_counter() - start < seconds:
        result = turn()
    return result, (process_time() - used) / (perf_counter() - start)


def _choose_cpus(count: int) -> list[int]:
    """Whole cores before their second threads. The parent's mask, since a runtime may pin ours."""
    allowed = sorted(os.sched_getaffinity(os.getppid()))
    first = os.getpid() % len(allowed)  # benchmarks side by side should not all take CPU 0
    allowed = allowed[first:] + allowed[:first]
    cores = [
        Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list") for cpu in allowed
    ]
    names = [core.read_text() if core.exists() else str(core) for core in cores]
    order = sorted(range(len(allowed)), key=lambda index: names[:index].count(names[index]))
    return [allowed[index] for index in order[:count]]


def _children(process: int) -> list[int]:
    found = []
    for listing in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):  # the thread has ended
            found += [int(word) for word in listing.read_text().split()]
    return found


def _threads_of_family(process: int) -> Iterator[int]:
    yield from (int(task.name) for task in Path(f"/proc/{process}/task").glob("*"))
    for child in _children(process):
        yield from _threads_of_family(child)
