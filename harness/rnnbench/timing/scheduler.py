"""The one scheduler: lanes take short turns, in processes that are replaced again and again.

Turns put a drift of the machine on all lanes alike. Fresh processes average over what turns
cannot: the speed that a process has for life, from where its pages happen to lie.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from random import Random
from time import perf_counter

from rnnbench.conformance.outcomes import Outcome
from rnnbench.progress import track
from rnnbench.results import Measurement
from rnnbench.timing.checking import Table, check
from rnnbench.timing.plan import Effort, Heat, Lane
from rnnbench.worker import Worker, WorkerError

_LEAST_TURNS = 3  # so that one disturbed turn cannot move a process's median


def measure(lanes: Sequence[Lane], heats: Sequence[Heat], effort: Effort) -> list[Measurement]:
    """One measurement for each heat and lane. Only those that passed their check have times."""
    if not lanes or not heats:
        return []
    table = check(lanes, heats, effort)
    shuffler = Random(effort.seed)
    steps = (
        step
        for _ in range(effort.processes)
        for step in Round(lanes, table, effort, shuffler).run(heats)
    )
    for _ in track(steps, "timing", effort.processes * len(heats)):
        pass
    return list(table.values())


class Round:
    """One fresh process for each lane. It adds that process's samples to the table."""

    def __init__(
        self, lanes: Sequence[Lane], table: Table, effort: Effort, shuffler: Random
    ) -> None:
        self._table = table
        self._effort = effort
        self._shuffler = shuffler
        passed = {lane for (_, lane), result in table.items() if result.outcome is Outcome.PASSED}
        self._workers = {lane: Worker(lane.contestant) for lane in lanes if lane in passed}

    def run(self, heats: Sequence[Heat]) -> Iterator[Heat]:
        with ThreadPoolExecutor(len(self._workers) or 1) as pool, ExitStack() as stack:
            for worker in self._workers.values():
                stack.enter_context(worker)
            for heat in heats:
                self._prepare(heat, pool)
                self._take_turns(heat)
                yield heat

    def _prepare(self, heat: Heat, pool: ThreadPoolExecutor) -> None:
        problem = heat.problem(self._effort.seed).encode()

        def prepare(lane: Lane) -> None:
            try:
                lane.send(self._workers[lane], "prepare", problem, self._effort)
            except WorkerError as error:
                self._table[heat, lane] = heat.failure(lane, error)

        list(pool.map(prepare, self._running(heat)))
        for lane in self._workers:
            self._rest(lane)

    def _take_turns(self, heat: Heat) -> None:
        samples: dict[Lane, list[float]] = {lane: [] for lane in self._running(heat)}
        until = perf_counter() + len(samples) * self._effort.seconds / self._effort.processes
        turns = 0
        while (lanes := self._running(heat)) and (turns < _LEAST_TURNS or perf_counter() < until):
            turns += 1
            self._shuffler.shuffle(lanes)  # so that nobody always follows the same neighbour
            for lane in lanes:
                try:
                    samples[lane].append(self._take_turn(lane))
                except WorkerError as error:
                    self._table[heat, lane] = heat.failure(lane, error)
        for lane in self._running(heat):
            so_far = self._table[heat, lane]
            self._table[heat, lane] = replace(so_far, samples=(*so_far.samples, (*samples[lane],)))

    def _take_turn(self, lane: Lane) -> float:
        try:
            target = "rnnbench.timing.in_worker:take_turn"
            seconds = self._workers[lane].call(target, timeout=self._effort.timeout)
            return float(f"{seconds:.5g}")
        finally:
            self._rest(lane)

    def _rest(self, lane: Lane) -> None:
        """Thread pools spin after a call, and would take cores from the next lane."""
        if lane.on_cpu:
            self._workers[lane].pause()

    def _running(self, heat: Heat) -> list[Lane]:
        return [lane for lane in self._workers if self._table[heat, lane].outcome is Outcome.PASSED]
