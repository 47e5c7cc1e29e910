"""Before any timing: is each lane right on each workload, and how much memory does it train in?"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from queue import SimpleQueue
from typing import Self, TypeAlias

from threadpoolctl import threadpool_limits

from rnnbench.progress import track
from rnnbench.results import Measurement
from rnnbench.results.outcomes import Outcome
from rnnbench.results.surroundings import available_cpus
from rnnbench.timing.evidence import SpotCheck, judge
from rnnbench.timing.plan import Effort, Heat, Lane
from rnnbench.timing.room import bytes_to_check
from rnnbench.workers.wire import encode_problem
from rnnbench.workers.worker import Worker, WorkerError, WorkerTimedOut
from rnnops.reference.bounds import Expectation
from rnnops.resources import memory_bytes

Entries: TypeAlias = Callable[[Heat, Lane], bool]  # whether a lane takes part in a heat

_MOST_THREADS = 16  # each holds one workload's float64 values
_MOST_WORKERS_PER_LANE = 4


class Table(dict[tuple[Heat, Lane], Measurement]):
    """Each lane's result in each heat, and what the heat's timed calls are held to."""

    def __init__(self) -> None:
        super().__init__()
        self.spot_checks: dict[Heat, SpotCheck] = {}


def everyone(heat: Heat, lane: Lane) -> bool:
    return True


def check(
    lanes: Sequence[Lane],
    heats: Sequence[Heat],
    effort: Effort,
    table: Table | None = None,
    takes_part: Entries = everyone,
) -> Table:
    """Nothing here is timed, so it uses every core. A given `table` is filled as results come."""
    room = memory_bytes() // max(bytes_to_check(heat.workload) for heat in heats)
    threads = min(available_cpus(), _MOST_THREADS, len(heats), max(1, room))
    copies = max(1, min(threads // (2 * len(lanes)), _MOST_WORKERS_PER_LANE))
    table = Table() if table is None else table
    with (
        threadpool_limits(max(1, available_cpus() // threads), user_api="blas"),
        ThreadPoolExecutor(threads) as pool,
        _Crew(lanes, copies, effort) as crew,
    ):
        entered = ([lane for lane in lanes if takes_part(heat, lane)] for heat in heats)
        checked = pool.map(crew.check, heats, entered)
        for part in track(checked, "checking workloads", len(heats)):
            table.spot_checks |= part.spot_checks
            table |= part
        trained = [
            (heat, lane)
            for (heat, lane), result in table.items()
            if heat.workload.training
            and result.outcome is Outcome.PASSED
            and lane.threads in (None, effort.threads)
        ]
        if trained:
            peaks = track(pool.map(crew.peak_bytes, trained), "measuring memory", len(trained))
            for key, peak in zip(trained, peaks, strict=True):
                table[key] = replace(table[key], peak_bytes=peak)
    return table


class _Crew:
    """Each lane's workers, lent to one thread at a time."""

    def __init__(self, lanes: Sequence[Lane], copies: int, effort: Effort) -> None:
        self._effort = effort
        self._workers = {lane: [Worker(lane.contestant) for _ in range(copies)] for lane in lanes}
        self._idle: dict[Lane, SimpleQueue[Worker]] = {lane: SimpleQueue() for lane in lanes}
        self._hung: dict[Lane, str] = {}
        self._dismissed = False

    def __enter__(self) -> Self:
        for lane, workers in self._workers.items():
            for worker in workers:
                self._idle[lane].put(worker.__enter__())
        return self

    def __exit__(self, *_: object) -> None:
        self._dismissed = True  # after an interrupt, waiting threads must start no process
        for workers in self._workers.values():
            for worker in workers:
                worker.close()

    def check(self, heat: Heat, lanes: Sequence[Lane]) -> Table:
        self._require_duty()
        problem = heat.problem(self._effort.seed)
        expectation = cache(problem.expect)  # once, and only if some lane answers
        plain, table = encode_problem(problem), Table()
        table |= {(heat, lane): self._check(heat, lane, plain, expectation) for lane in lanes}
        if any(each.outcome is Outcome.PASSED for each in table.values()):
            table.spot_checks[heat] = SpotCheck.of(expectation())
        return table

    def peak_bytes(self, key: tuple[Heat, Lane]) -> int | None:
        heat, lane = key
        with suppress(WorkerError), self._borrow(lane) as worker:
            if lane.on_cpu:  # an allocator's spare pages would hide the need; a GPU's are counted
                worker.close()
            problem = encode_problem(heat.problem(self._effort.seed))
            return int(lane.send(worker, "peak_bytes", problem, self._effort))
        return None

    def _check(
        self,
        heat: Heat,
        lane: Lane,
        problem: dict[str, object],
        expectation: Callable[[], Expectation],
    ) -> Measurement:
        try:
            with self._borrow(lane) as worker:
                if lane in self._hung:
                    return heat.result(lane, Outcome.UNAVAILABLE, message=self._hung[lane])
                answer = lane.send(worker, "answer", problem, self._effort)
        except WorkerError as error:
            if isinstance(error, WorkerTimedOut):
                self._hung[lane] = f"not tried, after a hang on {heat.workload.token}"
            return heat.failure(lane, error)
        verdict = judge(expectation(), answer)
        failed = Outcome.WRONG if verdict.margin > 1 else Outcome.UNJUDGED
        return heat.result(
            lane,
            Outcome.PASSED if verdict.passed else failed,
            margin=verdict.margin if math.isfinite(verdict.margin) else None,
            error=verdict.error if math.isfinite(verdict.error) else None,
            judged=verdict.judged,
            message="" if verdict.passed else verdict.account,
        )

    @contextmanager
    def _borrow(self, lane: Lane) -> Iterator[Worker]:
        worker = self._idle[lane].get()
        try:
            self._require_duty()
            yield worker
        finally:
            self._idle[lane].put(worker)

    def _require_duty(self) -> None:
        if self._dismissed:
            raise InterruptedError
