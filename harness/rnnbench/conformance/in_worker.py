"""An implementation under test in a worker, so that a crash or a hang costs one case."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rnnbench.conformance.checks import Observation
from rnnbench.conformance.known import KnownFailure
from rnnbench.conformance.trial import Trial
from rnnbench.results.outcomes import NoResult, Outcome
from rnnbench.workers.wire import encode_problem
from rnnbench.workers.worker import Worker, WorkerCrashed, WorkerRaised, WorkerTimedOut
from rnnops import InputError

TIMEOUT = 60.0
# A process's first case gets this many timeouts, to import and to compile. So does the first of
# each declared cell.
_FIRST_CASE_ALLOWANCE = 4
# Hangs are slow to find, so after this many in a row, or in all, the other cases are not run.
_MOST_HANGS_IN_A_ROW, _MOST_HANGS = 3, 10
# Until some case has worked, no call can show whether an error spoiled the process.
_MOST_BLIND_RESTARTS = 8
_CHECKS = "rnnbench.conformance.checks"


class InWorker:
    def __init__(
        self, worker: Worker, timeout: float = TIMEOUT, known: Sequence[KnownFailure] = ()
    ) -> None:
        self.name = worker.contestant.impl
        self._worker = worker
        self._timeout = timeout
        self._known = known
        self._compiled: set[str] = set()  # the declared cells that it has run; "" for the classic
        self._cold_timeout = _FIRST_CASE_ALLOWANCE * timeout
        self._first_case_seconds = 0.0
        self._hung: list[str] = []
        self._hangs_in_a_row = 0
        self._first_request: tuple[Any, ...] | None = None
        self._blind_restarts = 0

    def why_unavailable(self) -> str | None:
        """It raises InputError for a name that means nothing."""
        target, timeout = f"{_CHECKS}:why_unavailable_in_worker", _FIRST_CASE_ALLOWANCE * TIMEOUT
        try:
            reason: str | None = self._worker.call(target, timeout=timeout)
        except WorkerRaised as error:
            if error.is_a(InputError):
                raise InputError(error.message) from None
            return str(error)
        except (WorkerCrashed, WorkerTimedOut) as error:
            return str(error)
        return reason

    def observe(self, trial: Trial) -> list[Observation]:
        if self._hangs_in_a_row == _MOST_HANGS_IN_A_ROW or len(self._hung) == _MOST_HANGS:
            hung = ", ".join(self._hung)
            raise NoResult(Outcome.UNAVAILABLE, f"no more cases were run, since it hung on {hung}")
        family = trial.case.cell if trial.case.shape.cell.traits.declared else ""
        problems = list(map(encode_problem, trial.problems))
        request = (family, trial.precision, str(trial.case.check), problems, self._timeout)
        started = time.monotonic()
        try:
            observations = self._perform(request)
        except NoResult as error:
            if error.outcome is Outcome.RAISED:
                self._restart_if_spoiled()
            elif error.outcome is Outcome.TIMED_OUT:
                self._note_hang(trial)
            raise
        self._hangs_in_a_row = 0
        if not self._first_request:
            self._first_request, self._first_case_seconds = request, time.monotonic() - started
        return observations

    def _note_hang(self, trial: Trial) -> None:
        """The next process loads now, and gets only the time to compile that the first one took."""
        self._cold_timeout = self._timeout + self._first_case_seconds
        self.why_unavailable()
        case = trial.case
        if not any(
            Outcome.TIMED_OUT in entry.outcomes
            and entry.covers(trial.precision, case.token, case.features)
            for entry in self._known
        ):
            self._hung.append(case.token)
            self._hangs_in_a_row += 1

    def _perform(self, request: tuple[Any, ...]) -> list[Observation]:
        family, *arguments = request
        timeout = self._timeout if family in self._compiled else self._cold_timeout
        try:
            answer = self._worker.call(f"{_CHECKS}:perform_in_worker", *arguments, timeout=timeout)
        except WorkerRaised as error:
            raise NoResult.raised(error.is_a, error.type_name, error.message, error.line) from None
        except (WorkerCrashed, WorkerTimedOut) as error:
            self._compiled.clear()
            crashed = isinstance(error, WorkerCrashed)
            raise NoResult(Outcome.CRASHED if crashed else Outcome.TIMED_OUT, str(error)) from None
        self._compiled.add(family)
        return [Observation.decode(each) for each in answer]

    def _restart_if_spoiled(self) -> None:
        """After some errors, such as a bad address on a GPU, every later call would raise too."""
        if self._first_request:
            with suppress(NoResult):
                self._perform(self._first_request)
                return
        elif self._blind_restarts < _MOST_BLIND_RESTARTS:
            self._blind_restarts += 1
        else:
            return
        self._worker.close()
        self._compiled.clear()
