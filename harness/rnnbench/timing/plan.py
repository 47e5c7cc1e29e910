"""What a benchmark is to measure, and how patiently."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rnnbench.problems.problem import Problem
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import Workload
from rnnbench.results import Entrant, Measurement, Role, WorkloadRecord
from rnnbench.results.outcomes import NoResult, Outcome
from rnnbench.results.surroundings import available_cpus
from rnnbench.workers.wire import Plain
from rnnbench.workers.worker import Contestant, Worker, WorkerError, WorkerRaised, WorkerTimedOut
from rnnops import DeviceMemoryError, Precision, UnsupportedError


@dataclass(frozen=True)
class Effort:
    processes: int = 5  # fresh ones for each contestant
    seconds: float = 0.3  # of turns, for each contestant on each workload, over all processes
    timeout: float = 120.0  # for any one call
    threads: int = field(default_factory=available_cpus)  # the ceiling
    seed: int = 0


@dataclass(frozen=True)
class Runner:
    """A contestant at one thread count. Each runner runs in processes of its own."""

    contestant: Contestant
    threads: int | None  # None on a GPU
    is_rival: bool = False  # a peer's, which matters only if it is the best

    @property
    def on_cpu(self) -> bool:
        return self.threads is not None

    def send(
        self, worker: Worker, function: str, problem: Plain, effort: Effort, *more: Any
    ) -> Any:
        target = f"rnnbench.timing.in_worker:{function}"
        try:
            return worker.call(target, problem, self.threads or 1, *more, timeout=effort.timeout)
        except WorkerRaised as error:
            if not error.is_a(UnsupportedError):
                worker.close()  # after a bad address on a GPU, every later call would raise too
            raise


@dataclass(frozen=True)
class Task:
    """One workload at one precision, which all runners run in turns."""

    workload: Workload
    precision: Precision

    def problem(self, seed: int) -> Problem:
        return problem_of(self.workload, self.precision, seed)

    def result(self, runner: Runner, outcome: Outcome, **fields: Any) -> Measurement:
        name, token = runner.contestant.impl, self.workload.token
        fields |= {"threads": runner.threads, "cell_spec": self.workload.cell_spec}
        return Measurement(name, self.precision, token, (), outcome, **fields)

    def failure(self, runner: Runner, error: WorkerError) -> Measurement:
        if not isinstance(error, WorkerRaised):
            outcome = Outcome.TIMED_OUT if isinstance(error, WorkerTimedOut) else Outcome.CRASHED
            return self.result(runner, outcome, message=str(error))
        if error.is_a(DeviceMemoryError):  # the machine's limit, and no wrong answer
            return self.result(runner, Outcome.UNAVAILABLE, message=error.message)
        cause = NoResult.raised(error.is_a, error.type_name, error.message, error.line)
        return self.result(runner, cause.outcome, message=str(cause))


def runners_for(
    entrants: Sequence[Entrant], ceiling: int, lower: Sequence[int] = ()
) -> list[Runner]:
    return [
        Runner(Contestant(entrant.implementation), threads, entrant.role is Role.PEER)
        for entrant in entrants
        for threads in thread_counts(entrant.role, entrant.device, ceiling, lower)
    ]


def thread_counts(
    role: Role, device: str, ceiling: int, lower: Sequence[int] = ()
) -> list[int | None]:
    """A peer is credited with its best count. Any other has to choose, under each ceiling."""
    if device != "cpu":
        return [None]
    fewer = [2**power for power in range((ceiling - 1).bit_length())] if role is Role.PEER else []
    return [*sorted({*fewer, *lower, ceiling})]


def record_of(workload: Workload, seed: int) -> WorkloadRecord:
    shape = workload.shape
    return WorkloadRecord(
        *(workload.token, workload.suite, workload.about, workload.training),
        *(workload.operations(seed), shape.cell.name, workload.steps, workload.batch),
        *(shape.inputs, shape.hidden, shape.layers, shape.directions),
        full_twin=workload.full_twin,
        also_in=workload.also_in,
        only_a_twin=workload.only_a_twin,
    )
