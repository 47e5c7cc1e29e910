"""Before any timing: whether each runner is right on each workload, and its memory in training."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from itertools import cycle
from queue import SimpleQueue
from typing import Self, TypeAlias

from threadpoolctl import threadpool_limits

from rnnbench.progress import track
from rnnbench.results import Measurement
from rnnbench.results.outcomes import Outcome
from rnnbench.results.surroundings import available_cpus
from rnnbench.timing.evidence import SpotCheck, judge
from rnnbench.timing.plan import Effort, Runner, Task
from rnnbench.timing.room import bytes_to_check
from rnnbench.workers.wire import encode_problem
from rnnbench.workers.worker import Worker, WorkerError, WorkerTimedOut
from rnnops.reference.bounds import Expectation
from rnnops.resources import memory_bytes

Entries: TypeAlias = Callable[[Task, Runner], bool]  # whether a runner takes part in a task

_MOST_THREADS = 16  # each holds one workload's float64 values
_MOST_WORKERS_PER_RUNNER = 4


class Table(dict[tuple[Task, Runner], Measurement]):
    """Each runner's result in each task, and what the task's timed calls are held to."""

    def __init__(self) -> None:
        super().__init__()
        self.spot_checks: dict[tuple[Task, float], SpotCheck] = {}  # by activation_error too


def everyone(task: Task, runner: Runner) -> bool:
    return True


def check(
    runners: Sequence[Runner],
    tasks: Sequence[Task],
    effort: Effort,
    table: Table | None = None,
    takes_part: Entries = everyone,
    indispensable: Collection[Runner] = (),
) -> Table:
    """Nothing here is timed, so it uses every core. A given `table` is filled as results come.

    A runner that hangs is not tried again, unless it is `indispensable`.
    """
    room = memory_bytes() // max(bytes_to_check(task.workload) for task in tasks)
    threads = min(available_cpus(), _MOST_THREADS, len(tasks), max(1, room))
    copies = max(1, min(threads // (2 * len(runners)), _MOST_WORKERS_PER_RUNNER))
    table = Table() if table is None else table
    with (
        threadpool_limits(max(1, available_cpus() // threads), user_api="blas"),
        ThreadPoolExecutor(threads) as pool,
        _WorkerPool(runners, copies, effort, indispensable) as workers,
    ):
        entered = ([runner for runner in runners if takes_part(task, runner)] for task in tasks)
        checked = pool.map(workers.check, tasks, entered)
        for part in track(checked, "checking workloads", len(tasks)):
            table.spot_checks |= part.spot_checks
            table |= part
        trained = [
            (task, runner)
            for (task, runner), result in table.items()
            if task.workload.training
            and result.outcome is Outcome.PASSED
            and runner.threads in (None, effort.threads)
        ]
        if trained:
            peaks = track(pool.map(workers.peak_bytes, trained), "measuring memory", len(trained))
            for key, peak in zip(trained, peaks, strict=True):
                table[key] = replace(table[key], peak_bytes=peak)
    return table


class _WorkerPool:
    """Each runner's workers, lent to one thread at a time."""

    def __init__(
        self,
        runners: Sequence[Runner],
        copies: int,
        effort: Effort,
        indispensable: Collection[Runner],
    ) -> None:
        self._effort = effort
        self._indispensable = indispensable
        self._workers = {
            runner: [Worker(runner.contestant) for _ in range(copies)] for runner in runners
        }
        self._idle: dict[Runner, SimpleQueue[Worker]] = {
            runner: SimpleQueue() for runner in runners
        }
        self._hung: dict[Runner, str] = {}
        self._dismissed = False
        self._directions = cycle((1, -1))  # or all threads would wait for one runtime to load

    def __enter__(self) -> Self:
        for runner, workers in self._workers.items():
            for worker in workers:
                self._idle[runner].put(worker.__enter__())
        return self

    def __exit__(self, *_: object) -> None:
        self._dismissed = True  # after an interrupt, waiting threads must start no process
        for workers in self._workers.values():
            for worker in workers:
                worker.close()

    def check(self, task: Task, runners: Sequence[Runner]) -> Table:
        self._require_duty()
        problem = task.problem(self._effort.seed)

        @cache  # once, and only if some runner answers
        def expectation(activation_error: float) -> Expectation:
            return replace(problem, activation_error=activation_error).expect()

        plain, table = encode_problem(problem), Table()
        ordered = runners[:: next(self._directions)]
        results = {runner: self._check(task, runner, plain, expectation) for runner in ordered}
        table |= {(task, runner): results[runner] for runner in runners}
        for error in {e.activation_error for e in table.values() if e.outcome is Outcome.PASSED}:
            table.spot_checks[task, error] = SpotCheck.of(expectation(error))
        return table

    def peak_bytes(self, key: tuple[Task, Runner]) -> int | None:
        task, runner = key
        with suppress(WorkerError), self._borrow(runner) as worker:
            if runner.on_cpu:  # an allocator's spare pages would hide the need; a GPU's are counted
                worker.close()
            problem = encode_problem(task.problem(self._effort.seed))
            return int(runner.send(worker, "peak_bytes", problem, self._effort))
        return None

    def _check(
        self,
        task: Task,
        runner: Runner,
        problem: dict[str, object],
        expectation: Callable[[float], Expectation],
    ) -> Measurement:
        try:
            with self._borrow(runner) as worker:
                if runner in self._hung:
                    return task.result(runner, Outcome.UNAVAILABLE, message=self._hung[runner])
                answer = runner.send(worker, "answer", problem, self._effort)
        except WorkerError as error:
            if isinstance(error, WorkerTimedOut) and runner not in self._indispensable:
                self._hung[runner] = f"not tried, after a hang on {task.workload.token}"
            return task.failure(runner, error)
        verdict = judge(expectation(answer["activation_error"]), answer)
        failed = Outcome.WRONG if verdict.margin > 1 else Outcome.UNJUDGED
        return task.result(
            runner,
            Outcome.PASSED if verdict.passed else failed,
            margin=verdict.margin if math.isfinite(verdict.margin) else None,
            error=verdict.error if math.isfinite(verdict.error) else None,
            judged=verdict.judged,
            activation_error=answer["activation_error"],
            message="" if verdict.passed else verdict.account,
        )

    @contextmanager
    def _borrow(self, runner: Runner) -> Iterator[Worker]:
        worker = self._idle[runner].get()
        try:
            self._require_duty()
            yield worker
        finally:
            self._idle[runner].put(worker)

    def _require_duty(self) -> None:
        if self._dismissed:
            raise InterruptedError
