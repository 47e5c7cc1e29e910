"""Running cases on contestants, each in a worker, so that a crash or a hang costs one case."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from multiprocessing.pool import ThreadPool
from pathlib import Path
from threading import Event
from typing import Any

from threadpoolctl import threadpool_limits

from rnnbench.conformance.examination import Examination
from rnnbench.conformance.in_worker import TIMEOUT, InWorker
from rnnbench.conformance.known import KnownFailure, apply_known_failures, read_known_failures
from rnnbench.conformance.lookahead import spare_processes, trials_of
from rnnbench.conformance.trial import Trial
from rnnbench.problems.cases import Case
from rnnbench.problems.catalogue import Shard, default_cases, random_cases
from rnnbench.problems.cells import CellLike, named_cells
from rnnbench.progress import track
from rnnbench.results.outcomes import CaseResult, Outcome
from rnnbench.results.surroundings import available_cpus
from rnnbench.workers.worker import Contestant, Worker
from rnnops import Precision


@dataclass
class SuiteState:
    """A running suite as another thread, or the handler of an interrupt, may see it."""

    stop: Event = field(default_factory=Event)
    examinations: list[tuple[Examination, list[KnownFailure]]] = field(default_factory=list)
    finished: bool = False

    def results(self) -> list[CaseResult]:
        return [
            result
            for examination, known in self.examinations
            for result in apply_known_failures(examination.results.copy(), known, self.finished)
        ]


def run_suite(
    contestants: Sequence[Contestant],
    *,
    precision: Precision = "float32",
    seed: int = 0,
    budget: float = 0.0,
    shard: Shard | None = None,
    cases: Sequence[Case] | None = None,
    follow: bool | None = None,
    hints: Sequence[Case] = (),
    more_cases: Callable[[], Iterable[Case]] | None = None,
    cells: Iterable[CellLike] = (),
    max_size: int | None = None,
    known_failures: Path | None = None,
    strict: bool = False,
    diagnose: bool = True,
    fail_fast: Collection[str] = (),
    timeout: float = TIMEOUT,
    state: SuiteState | None = None,
    processes: int | None = None,
) -> list[CaseResult]:
    """Run `cases`, or the default ones for `seed`, and then random ones for `budget` seconds.

    With `cells`, the default and random cases are theirs; `more_cases` takes the random ones'
    place. With `follow`, which is on unless `cases` are given, a contestant that refuses a case
    gets the nearest one that it takes, looked for at the `hints` too. `known_failures` is a file,
    or a folder with a file for each implementation. The run ends at the first unexcused failure of
    an implementation in `fail_fast`. `processes` work out the bounds ahead; by default, as many as
    there are cores for.
    """
    if not contestants:
        return []
    cells = named_cells(cells)
    known = [
        read_known_failures(known_failures, each.impl, cells) if known_failures else []
        for each in contestants
    ]
    shard, state = shard or Shard(), state or SuiteState()
    follow = cases is None if follow is None else follow
    cases = default_cases(seed, cells=cells) if cases is None else cases
    more_cases = more_cases or partial(random_cases, seed, cells)
    processes = spare_processes() if processes is None else processes
    trial_of = partial(Trial, precision=precision)

    def fits(case: Case) -> bool:
        return max_size is None or case.size <= max_size

    def wanted(case: Case) -> bool:
        return case in shard and fits(case)

    # Idle BLAS threads spin, and would starve the workers.
    with ExitStack() as stack, threadpool_limits(1):
        workers = [stack.enter_context(Worker(contestant)) for contestant in contestants]
        options: dict[str, Any] = {"hints": hints, "wanted": fits}
        options |= {"strict": strict, "diagnose": diagnose}
        for worker, entries in zip(workers, known, strict=True):
            subject = InWorker(worker, timeout, entries)
            examination = Examination(subject, precision, cases, **options)
            if reason := subject.why_unavailable():
                gone = (subject.name, precision, "", (), Outcome.UNAVAILABLE)
                examination.results.append(CaseResult(*gone, message=reason))
            state.examinations.append((examination, entries))
        turns = _Turns(state, fail_fast)
        fixed = list(filter(wanted, cases))
        with closing(trials_of(fixed, precision, processes)) as trials:
            turns.take(track(trials, f"conformance in {precision}", len(fixed)), Examination.run)
        if follow and (refused := turns.refused(fixed)):
            title = f"trying the nearest cases to the refused ones, in {precision}"
            turns.take(track(map(trial_of, refused), title, len(refused)), turns.run_nearest)
        more = filter(wanted, _for_seconds(more_cases(), budget))
        turns.take(map(trial_of, more), turns.run_claimed)
    state.finished = not state.stop.is_set()
    return state.results()


class _Turns:
    """Gives each case to every implementation in turn, so that they share its inputs and bounds."""

    def __init__(self, state: SuiteState, fail_fast: Collection[str]) -> None:
        self._state = state
        self._fail_fast = fail_fast
        self._refusals: dict[Examination, set[Case]] = {}

    def take(self, trials: Iterable[Trial], act: Callable[[Examination, Trial], None]) -> None:
        for trial in takewhile(self._goes_on, trials):
            for examination, known in self._state.examinations:
                earlier = len(examination.results)
                if examination.available:
                    act(examination, trial)
                if examination.subject.name in self._fail_fast:
                    latest = apply_known_failures(examination.results[earlier:], known, whole=False)
                    if any(each.exit_code for each in latest):
                        self._state.stop.set()

    def refused(self, cases: Iterable[Case]) -> list[Case]:
        self._refusals = {
            examination: set(examination.refused) for examination, _ in self._state.examinations
        }
        return [case for case in cases if any(case in own for own in self._refusals.values())]

    def run_nearest(self, examination: Examination, trial: Trial) -> None:
        if trial.case in self._refusals[examination]:
            examination.run_nearest(trial.case, trial.of)

    def run_claimed(self, examination: Examination, trial: Trial) -> None:
        """Making a large case only to have it refused would waste the time."""
        if examination.refused and trial.case.given_rnn is None:
            examination.run_nearest(trial.case, trial.of)
        else:
            examination.run(trial)

    def _goes_on(self, _: Trial) -> bool:
        state = self._state
        return not state.stop.is_set() and any(each.available for each, _ in state.examinations)


def run_suites(
    contestants: Sequence[Contestant],
    precisions: Sequence[Precision],
    keep: Callable[[list[CaseResult]], None],
    **options: Any,
) -> None:
    """`run_suite` in each precision, side by side, since each asks one implementation at a time.

    `keep` is given all results so far: after each precision, and if the run is cut short.
    """
    stop = Event()
    states = {precision: SuiteState(stop) for precision in precisions}
    threads = min(len(precisions), available_cpus())
    options["processes"] = spare_processes(threads)

    def run(precision: Precision) -> None:
        if not stop.is_set():
            run_suite(contestants, precision=precision, state=states[precision], **options)

    def so_far() -> list[CaseResult]:
        return [result for state in states.values() for result in state.results()]

    try:
        # An interrupt does not wait for this kind of pool. A progress bar needs the main thread.
        with threadpool_limits(1), ThreadPool(threads) as pool:
            for _ in pool.imap(run, precisions) if threads > 1 else map(run, precisions):
                keep(so_far())
    except BaseException:
        stop.set()
        keep(so_far())
        raise


def _for_seconds(cases: Iterable[Case], seconds: float) -> Iterator[Case]:
    deadline = time.monotonic() + seconds
    return takewhile(lambda _: time.monotonic() < deadline, cases)
