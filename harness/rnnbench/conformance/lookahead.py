"""The inputs and bounds of the coming cases, worked out on other cores.

They take most of a suite's time, and mostly in Python, so threads would not help.
"""

import os
from collections import deque
from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from queue import SimpleQueue

import rnnops
from rnnbench.conformance.trial import Trial
from rnnbench.problems.cases import Case
from rnnbench.workers.process import Session
from rnnbench.workers.worker import Contestant, Worker, WorkerError
from rnnops import Precision

LEAST_CASES = 200  # fewer do not repay starting the processes
_MOST_PROCESSES = 6  # more would only wait for the implementations
_CASES_A_PROCESS = 4  # that are kept ready
_MOST_VALUES, _BYTES_A_PROCESS = 10**7, 2 * 10**9  # a case with so many needs nearly so much
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def spare_processes(suites: int = 1) -> int:
    """How many each of so many suites may start, when they run side by side."""
    from rnnops import resources  # a gate's workers may have an rnnops without it

    cpus = resources.available_cpus()
    if cpus == 1 or "PYTEST_XDIST_WORKER" in os.environ:  # whose other tests fill the cores
        return 0
    room = resources.memory_bytes() // _BYTES_A_PROCESS
    return min(-(-cpus // suites), room // suites, _MOST_PROCESSES)


def trials_of(
    cases: Sequence[Case], precision: Precision, processes: int
) -> Generator[Trial, None, None]:
    """A trial for each case, in order. To be closed, which ends the processes.

    Bounds that nobody needs would only cost time. So a case is left to be worked out on demand if
    one of its features has so far only been refused.
    """
    if not processes or sum(map(_can_be_sent, cases)) < LEAST_CASES:
        yield from (Trial(case, precision) for case in cases)
        return
    idle: SimpleQueue[Worker] = SimpleQueue()
    met: set[str] = set()
    judged: set[str] = set()
    errors: set[float] = set()

    def solved(case: Case, errors: list[float]) -> Trial | None:
        arguments = (rnnops.__file__, case.token, case.requested, precision, errors)
        worker, trial = idle.get(), None
        with suppress(WorkerError):  # if the case is to blame, that shows when it is tried here
            trial = worker.call(f"{__name__}:solve_in_worker", *arguments)
        idle.put(worker)
        return trial

    with ExitStack() as stack:
        contestant = Contestant("reference", environment=tuple((os.environ | _ONE_THREAD).items()))
        for _ in range(processes):
            idle.put(stack.enter_context(Worker(contestant)))
        pool = ThreadPoolExecutor(processes)
        stack.callback(pool.shutdown, cancel_futures=True)
        futures: deque[Future[Trial | None] | None] = deque()
        for place, case in enumerate(cases):
            for later in cases[place + len(futures) : place + _CASES_A_PROCESS * processes]:
                is_due = errors and _can_be_sent(later) and judged >= met & {*later.features}
                futures.append(pool.submit(solved, later, sorted(errors)) if is_due else None)
            future = futures.popleft()
            yield (trial := (future and future.result()) or Trial(case, precision))
            met.update(case.features)
            judged.update(case.features if trial.declared_errors else ())
            errors |= trial.declared_errors


def _can_be_sent(case: Case) -> bool:
    """Another process has no user's weights, and might import a user's cell from elsewhere."""
    values = case.shape.weights + case.shape.activations(case.steps, case.batch)
    return not case.own_cell and case.given_rnn is None and values <= _MOST_VALUES


def solve_in_worker(
    _: Session, library: str, token: str, requested: bool, precision: Precision, errors: list[float]
) -> Trial | None:
    """None unless this process has the caller's reference."""
    if rnnops.__file__ != library:
        return None
    trial = Trial(replace(Case.parse(token), requested=requested), precision)
    for error in errors:
        trial.allowing(error).solve()
    return trial
