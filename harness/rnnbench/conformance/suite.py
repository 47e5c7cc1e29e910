"""Running cases on contestants, each in a worker, so that a crash or a hang costs one case."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import takewhile
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from rnnbench.conformance.in_worker import TIMEOUT, InWorker
from rnnbench.conformance.known import KnownFailure, apply_known_failures, read_known_failures
from rnnbench.conformance.trial import Trial, with_shrunk_case
from rnnbench.problems.cases import Case
from rnnbench.problems.catalogue import Shard, default_cases, random_cases
from rnnbench.problems.cells import CellLike, named_cells
from rnnbench.problems.tokens import read_token
from rnnbench.progress import track
from rnnbench.results.outcomes import CaseResult, Outcome
from rnnbench.workers.worker import Contestant, Worker
from rnnops import Precision

# Seconds of diagnosis for one failure, and for one contestant.
SHRINK_SECONDS, _DIAGNOSIS_SECONDS = 5.0, 30.0


class _Entrant:
    """One contestant's results so far, and the time that it has left for diagnosis."""

    def __init__(
        self, subject: InWorker, precision: Precision, strict: bool, diagnose: bool
    ) -> None:
        self.results: list[CaseResult] = []
        self._subject = subject
        self._strict = strict
        self._seconds_left = _DIAGNOSIS_SECONDS if diagnose else 0.0
        self._diagnose = diagnose
        self._shrunk: list[tuple[Outcome, str, set[str]]] = []
        if reason := subject.why_unavailable():
            gone = CaseResult(subject.name, precision, "", (), Outcome.UNAVAILABLE, message=reason)
            self.results.append(gone)

    @property
    def available(self) -> bool:
        return not self.results or self.results[-1].outcome is not Outcome.UNAVAILABLE

    def run(self, trial: Trial) -> None:
        result = trial.run(self._subject, strict=self._strict, explain=self._diagnose)
        self.results.append(result)  # now, since an interrupt may come while it is shrunk
        if self._seconds_left > 0 and self._is_news(result):
            started, seconds = time.monotonic(), min(SHRINK_SECONDS, self._seconds_left)
            self.results[-1] = result = with_shrunk_case(
                result, trial.case, self._subject, trial.precision, self._strict, seconds
            )
            features = read_token(result.shrunk or result.token).features
            self._shrunk.append((result.outcome, result.diagnosis, set(features)))
            self._seconds_left -= time.monotonic() - started

    def _is_news(self, result: CaseResult) -> bool:
        """Whether a failure is unlike all that were shrunk."""
        return result.outcome.can_be_shrunk and not any(
            outcome is result.outcome
            and (cause == result.diagnosis if result.diagnosis else features <= {*result.features})
            for outcome, cause, features in self._shrunk
        )


@dataclass
class SuiteState:
    """A running suite as another thread, or the handler of an interrupt, may see it."""

    entrants: list[tuple[_Entrant, list[KnownFailure]]] = field(default_factory=list)
    stopped: bool = False

    def results(self) -> list[CaseResult]:
        return [
            result
            for entrant, known in self.entrants
            for result in apply_known_failures(entrant.results.copy(), known)
        ]


def run_suite(
    contestants: Sequence[Contestant],
    *,
    precision: Precision = "float32",
    seed: int = 0,
    budget: float = 0.0,
    shard: Shard | None = None,
    cases: Sequence[Case] | None = None,
    cells: Iterable[CellLike] = (),
    max_size: int | None = None,
    known_failures: Path | None = None,
    strict: bool = False,
    diagnose: bool = True,
    timeout: float = TIMEOUT,
    state: SuiteState | None = None,
) -> list[CaseResult]:
    """Run `cases`, or the default ones for `seed`, and then random ones for `budget` seconds.

    With `cells`, the default and random cases are theirs. `known_failures` is a file, or a folder
    with a file for each implementation.
    """
    cells = named_cells(cells)
    known = [
        read_known_failures(known_failures, each.impl, cells) if known_failures else []
        for each in contestants
    ]
    shard, state = shard or Shard(), state or SuiteState()

    def wanted(case: Case) -> bool:
        return case in shard and (max_size is None or case.size <= max_size)

    fixed = list(filter(wanted, default_cases(seed, cells=cells) if cases is None else cases))
    # Idle BLAS threads spin, and would starve the workers.
    with ExitStack() as stack, threadpool_limits(1):
        workers = [stack.enter_context(Worker(contestant)) for contestant in contestants]
        entrants = [
            _Entrant(InWorker(worker, timeout, entries), precision, strict, diagnose)
            for worker, entries in zip(workers, known, strict=True)
        ]

        state.entrants = list(zip(entrants, known, strict=True))

        def goes_on(_: Case) -> bool:
            return not state.stopped and any(each.available for each in entrants)

        def run(chosen: Iterable[Case]) -> None:
            for case in takewhile(goes_on, chosen):
                trial = Trial(case, precision)
                for entrant in entrants:
                    if entrant.available:
                        entrant.run(trial)

        run(track(fixed, f"conformance in {precision}", len(fixed)))
        run(filter(wanted, _for_seconds(random_cases(seed, cells), budget)))
    return state.results()


def run_suites(
    contestants: Sequence[Contestant],
    precisions: Sequence[Precision],
    keep: Callable[[list[CaseResult]], None],
    **options: Any,
) -> None:
    """`run_suite` in each precision, side by side, since one keeps only one core busy.

    `keep` is given all results so far: after each precision, and if the run is cut short.
    """
    from rnnops.resources import available_cpus  # a gate's workers may have an rnnops without it

    states = {precision: SuiteState() for precision in precisions}

    def run(precision: Precision) -> None:
        run_suite(contestants, precision=precision, state=states[precision], **options)

    def so_far() -> list[CaseResult]:
        return [result for state in states.values() for result in state.results()]

    threads = min(len(precisions), available_cpus())
    try:
        # An interrupt does not wait for this kind of pool. A progress bar needs the main thread.
        with threadpool_limits(1), ThreadPool(threads) as pool:
            for _ in pool.imap(run, precisions) if threads > 1 else map(run, precisions):
                keep(so_far())
    except BaseException:
        for state in states.values():
            state.stopped = True
        keep(so_far())
        raise


def _for_seconds(cases: Iterable[Case], seconds: float) -> Iterator[Case]:
    deadline = time.monotonic() + seconds
    return takewhile(lambda _: time.monotonic() < deadline, cases)
