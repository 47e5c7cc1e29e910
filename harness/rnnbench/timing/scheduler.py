"""The one scheduler: lanes take short turns, in processes that are replaced again and again.

Turns put a drift of the machine on all lanes alike. Fresh processes average over what turns
cannot: the speed that a process has for life, from where its pages happen to lie.
"""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from random import Random
from time import perf_counter
from typing import TypeAlias

import numpy as np

from rnnbench.problems.problem import Problem
from rnnbench.progress import track
from rnnbench.results import Measurement
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import Percentiles
from rnnbench.results.statistics import by_process
from rnnbench.timing.checking import Entries, Table, check, everyone
from rnnbench.timing.clock import Turn
from rnnbench.timing.evidence import faults
from rnnbench.timing.plan import Effort, Heat, Lane
from rnnbench.workers.wire import Plain, encode_problem
from rnnbench.workers.worker import Worker, WorkerError

_LEAST_TURNS = 3  # so that one disturbed turn cannot move a process's median
# A rival this many times slower than another, in each of so many processes, cannot be the best.
_HOPELESS_FACTOR, _HOPELESS_PROCESSES = 2.0, 2

SingleSteps: TypeAlias = dict[tuple[Heat, Lane], list[float]]


def stages(
    lanes: Sequence[Lane],
    heats: Sequence[Heat],
    effort: Effort,
    table: Table,
    takes_part: Entries = everyone,
) -> Iterator[None]:
    """Fill the table, and pause after the checks and after each round, with no worker alive.

    Only a measurement that passed its check, and whose timed calls were right, gets times.
    """
    if not lanes or not heats:
        return
    check(lanes, heats, effort, table, takes_part)
    yield
    shuffler = Random(effort.seed)
    steps: SingleSteps = {}
    for number in range(1, effort.processes + 1):
        finished = Round(lanes, table, effort, shuffler, steps).run(heats)
        for _ in track(finished, f"timing, round {number} of {effort.processes}", len(heats)):
            pass
        yield


def is_outrun(lane: Lane, others: Mapping[Lane, Measurement]) -> bool:
    """Whether a rival with no more threads has left this one so far behind that it may stop."""

    def first_times(each: Lane) -> list[float]:
        times = by_process(others[each].samples[:_HOPELESS_PROCESSES])
        return times if each.is_rival and len(times) == _HOPELESS_PROCESSES else []

    own = first_times(lane)
    return bool(own) and any(
        (theirs := first_times(other)) and min(own) > _HOPELESS_FACTOR * max(theirs)
        for other in others
        if other.on_cpu == lane.on_cpu and (other.threads or 0) <= (lane.threads or 0)
    )


def percentiles(seconds: Sequence[float]) -> Percentiles | None:
    if not seconds:
        return None
    median, p99 = (float(f"{each:.5g}") for each in np.percentile(seconds, [50, 99]))
    return Percentiles(median, p99, len(seconds))


class Round:
    """One fresh process for each lane. It adds that process's samples to the table."""

    def __init__(
        self,
        lanes: Sequence[Lane],
        table: Table,
        effort: Effort,
        shuffler: Random,
        steps: SingleSteps | None = None,
    ) -> None:
        self._table = table
        self._effort = effort
        self._shuffler = shuffler
        self._steps = {} if steps is None else steps
        self._entered: list[Lane] = []
        passed = {lane for (_, lane), result in table.items() if result.outcome is Outcome.PASSED}
        self._workers = {lane: Worker(lane.contestant) for lane in lanes if lane in passed}

    def run(self, heats: Sequence[Heat]) -> Iterator[Heat]:
        with ThreadPoolExecutor(len(self._workers) or 1) as pool, ExitStack() as stack:
            for worker in self._workers.values():
                stack.enter_context(worker)
            for heat in heats:
                self._enter(heat)
                if self._running(heat):
                    problem = heat.problem(self._effort.seed)
                    self._prepare(heat, encode_problem(problem), pool)
                    self._record(heat, problem, self._take_turns(heat))
                yield heat

    def _enter(self, heat: Heat) -> None:
        known = {
            lane: self._table[heat, lane] for lane in self._workers if (heat, lane) in self._table
        }
        self._entered = [lane for lane in known if not is_outrun(lane, known)]

    def _prepare(self, heat: Heat, problem: Plain, pool: ThreadPoolExecutor) -> None:
        places = self._table.spot_checks[heat].places

        def prepare(lane: Lane) -> WorkerError | None:
            try:
                lane.send(self._workers[lane], "prepare", problem, self._effort, places)
            except WorkerError as error:
                return error
            finally:
                self._rest(lane)
            return None

        # Only this thread writes to the table, or an interrupt would be recorded as a crash.
        lanes = self._running(heat)
        for lane, error in zip(lanes, list(pool.map(prepare, lanes)), strict=True):
            if error:
                self._table[heat, lane] = heat.failure(lane, error)
        for lane in self._workers:  # those with no part in this heat may still be starting
            self._rest(lane)

    def _take_turns(self, heat: Heat) -> dict[Lane, list[Turn]]:
        taken: dict[Lane, list[Turn]] = {lane: [] for lane in self._running(heat)}
        until = perf_counter() + len(taken) * self._effort.seconds / self._effort.processes

        def wants_more(lane: Lane) -> bool:
            # A median can shrug off one last turn that nothing has vouched for, but not two.
            vouched = any(each.evidence for each in taken[lane][-2:])
            return len(taken[lane]) < _LEAST_TURNS or not vouched or perf_counter() < until

        while any(map(wants_more, lanes := self._running(heat))):
            self._shuffler.shuffle(lanes)  # so that nobody always follows the same neighbour
            for lane in lanes:
                try:
                    taken[lane].append(self._take_turn(lane))
                except WorkerError as error:
                    self._table[heat, lane] = heat.failure(lane, error)
        return {lane: taken[lane] for lane in self._running(heat)}

    def _take_turn(self, lane: Lane) -> Turn:
        try:
            target = "rnnbench.timing.in_worker:take_turn"
            turn: Turn = self._workers[lane].call(target, timeout=self._effort.timeout)
            return turn
        finally:
            self._rest(lane)

    def _record(self, heat: Heat, problem: Problem, taken: dict[Lane, list[Turn]]) -> None:
        """One wrong call takes away the lane's times from earlier rounds too."""
        checked = [(lane, each.evidence) for lane in taken for each in taken[lane] if each.evidence]
        found = faults(problem, self._table.spot_checks[heat], [each for _, each in checked])
        wrong = {lane: fault for (lane, _), fault in zip(checked, found, strict=True) if fault}
        for lane, turns in taken.items():
            if lane in wrong:
                message = f"right when checked, but wrong while timed: {wrong[lane]}"
                self._table[heat, lane] = heat.result(lane, Outcome.WRONG, message=message)
                continue
            so_far, steps = self._table[heat, lane], self._steps.setdefault((heat, lane), [])
            steps += [step for turn in turns for step in turn.steps]
            samples = tuple(float(f"{turn.seconds:.5g}") for turn in turns)
            self._table[heat, lane] = replace(
                so_far, samples=(*so_far.samples, samples), percentiles=percentiles(steps)
            )

    def _rest(self, lane: Lane) -> None:
        """Thread pools spin after a call, and would take cores from the next lane."""
        if lane.on_cpu:
            self._workers[lane].pause()

    def _running(self, heat: Heat) -> list[Lane]:
        return [lane for lane in self._entered if self._table[heat, lane].outcome is Outcome.PASSED]
