"""The one scheduler: runners take short turns, in processes that are replaced again and again.

Turns put a drift of the machine on all runners alike. Fresh processes average over what turns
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
from rnnbench.timing.plan import Effort, Runner, Task
from rnnbench.workers.wire import Plain, encode_problem
from rnnbench.workers.worker import Worker, WorkerError

_LEAST_TURNS = 3  # so that one disturbed turn cannot move a process's median
# A rival this many times slower than another, in each of so many processes, cannot be the best.
_HOPELESS_FACTOR, _HOPELESS_PROCESSES = 2.0, 2

SingleSteps: TypeAlias = dict[tuple[Task, Runner], list[float]]


def stages(
    runners: Sequence[Runner],
    tasks: Sequence[Task],
    effort: Effort,
    table: Table,
    takes_part: Entries = everyone,
) -> Iterator[None]:
    """Fill the table, and pause after the checks and after each round, with no worker alive.

    Only a measurement that passed its check, and whose timed calls were right, gets times.
    """
    if not runners or not tasks:
        return
    check(runners, tasks, effort, table, takes_part)
    yield
    shuffler = Random(effort.seed)
    steps: SingleSteps = {}
    for number in range(1, effort.processes + 1):
        finished = Round(runners, table, effort, shuffler, steps).run(tasks)
        for _ in track(finished, f"timing, round {number} of {effort.processes}", len(tasks)):
            pass
        yield


def is_outrun(runner: Runner, others: Mapping[Runner, Measurement]) -> bool:
    """Whether a rival with no more threads has left this one so far behind that it may stop."""

    def first_times(each: Runner) -> list[float]:
        times = by_process(others[each].samples[:_HOPELESS_PROCESSES])
        return times if each.is_rival and len(times) == _HOPELESS_PROCESSES else []

    own = first_times(runner)
    return bool(own) and any(
        (theirs := first_times(other)) and min(own) > _HOPELESS_FACTOR * max(theirs)
        for other in others
        if other.on_cpu == runner.on_cpu and (other.threads or 0) <= (runner.threads or 0)
    )


def percentiles(seconds: Sequence[float]) -> Percentiles | None:
    if not seconds:
        return None
    median, p99 = (float(f"{each:.5g}") for each in np.percentile(seconds, [50, 99]))
    return Percentiles(median, p99, len(seconds))


class Round:
    """One fresh process for each runner. It adds that process's samples to the table."""

    def __init__(
        self,
        runners: Sequence[Runner],
        table: Table,
        effort: Effort,
        shuffler: Random,
        steps: SingleSteps | None = None,
    ) -> None:
        self._table = table
        self._effort = effort
        self._shuffler = shuffler
        self._steps = {} if steps is None else steps
        self._entered: list[Runner] = []
        passed = {
            runner for (_, runner), result in table.items() if result.outcome is Outcome.PASSED
        }
        self._workers = {
            runner: Worker(runner.contestant) for runner in runners if runner in passed
        }

    def run(self, tasks: Sequence[Task]) -> Iterator[Task]:
        with ThreadPoolExecutor(len(self._workers) or 1) as pool, ExitStack() as stack:
            for worker in self._workers.values():
                stack.enter_context(worker)
            for task in tasks:
                self._enter(task)
                if self._running(task):
                    problem = task.problem(self._effort.seed)
                    self._prepare(task, encode_problem(problem), pool)
                    self._record(task, problem, self._take_turns(task))
                yield task

    def _enter(self, task: Task) -> None:
        known = {
            runner: self._table[task, runner]
            for runner in self._workers
            if (task, runner) in self._table
        }
        self._entered = [runner for runner in known if not is_outrun(runner, known)]

    def _prepare(self, task: Task, problem: Plain, pool: ThreadPoolExecutor) -> None:
        def prepare(runner: Runner) -> WorkerError | None:
            places = self._table.spot_checks[
                task, self._table[task, runner].activation_error
            ].places
            try:
                runner.send(self._workers[runner], "prepare", problem, self._effort, places)
            except WorkerError as error:
                return error
            finally:
                self._rest(runner)
            return None

        # Only this thread writes to the table, or an interrupt would be recorded as a crash.
        runners = self._running(task)
        for runner, error in zip(runners, list(pool.map(prepare, runners)), strict=True):
            if error:
                self._table[task, runner] = task.failure(runner, error)
        for runner in self._workers:  # those with no part in this task may still be starting
            self._rest(runner)

    def _take_turns(self, task: Task) -> dict[Runner, list[Turn]]:
        taken: dict[Runner, list[Turn]] = {runner: [] for runner in self._running(task)}
        until = perf_counter() + len(taken) * self._effort.seconds / self._effort.processes

        def wants_more(runner: Runner) -> bool:
            # A median can shrug off one last turn that nothing has vouched for, but not two.
            vouched = any(each.evidence for each in taken[runner][-2:])
            return len(taken[runner]) < _LEAST_TURNS or not vouched or perf_counter() < until

        while any(map(wants_more, runners := self._running(task))):
            self._shuffler.shuffle(runners)  # so that nobody always follows the same neighbour
            for runner in runners:
                try:
                    taken[runner].append(self._take_turn(runner))
                except WorkerError as error:
                    self._table[task, runner] = task.failure(runner, error)
        return {runner: taken[runner] for runner in self._running(task)}

    def _take_turn(self, runner: Runner) -> Turn:
        try:
            target = "rnnbench.timing.in_worker:take_turn"
            turn: Turn = self._workers[runner].call(target, timeout=self._effort.timeout)
            return turn
        finally:
            self._rest(runner)

    def _record(self, task: Task, problem: Problem, taken: dict[Runner, list[Turn]]) -> None:
        """One wrong call takes away the runner's times from earlier rounds too."""
        declared = {runner: self._table[task, runner].activation_error for runner in taken}
        wrong: dict[Runner, str] = {}
        for error in {*declared.values()}:
            alike = (runner for runner in taken if declared[runner] == error)
            checked = [
                (one, turn.evidence) for one in alike for turn in taken[one] if turn.evidence
            ]
            spots, allowing = (
                self._table.spot_checks[task, error],
                replace(problem, activation_error=error),
            )
            found = faults(allowing, spots, [each for _, each in checked])
            wrong |= {one: fault for (one, _), fault in zip(checked, found, strict=True) if fault}
        for runner, turns in taken.items():
            if runner in wrong:
                message = f"right when checked, but wrong while timed: {wrong[runner]}"
                self._table[task, runner] = task.result(
                    runner, Outcome.WRONG, message=message, activation_error=declared[runner]
                )
                continue
            so_far, steps = self._table[task, runner], self._steps.setdefault((task, runner), [])
            steps += [step for turn in turns for step in turn.steps]
            samples = tuple(float(f"{turn.seconds:.5g}") for turn in turns)
            self._table[task, runner] = replace(
                so_far,
                samples=(*so_far.samples, samples),
                percentiles=percentiles(steps),
                confined=so_far.confined or any(turn.confined for turn in turns),
            )

    def _rest(self, runner: Runner) -> None:
        """Thread pools spin after a call, and would take cores from the next runner."""
        if runner.on_cpu:
            self._workers[runner].pause()

    def _running(self, task: Task) -> list[Runner]:
        return [
            runner
            for runner in self._entered
            if self._table[task, runner].outcome is Outcome.PASSED
        ]
