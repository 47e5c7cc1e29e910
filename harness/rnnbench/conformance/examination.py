"""One implementation's way through the suite: its results, its claim, and its diagnoses."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from rnnbench.conformance.claim import Claim
from rnnbench.conformance.trial import Subject, Trial, with_shrunk_case
from rnnbench.conformance.triggers import Trigger, cause_of
from rnnbench.problems.cases import Case
from rnnbench.problems.model_tokens import recipe_in
from rnnbench.results.outcomes import CaseResult, NoResult, Outcome
from rnnops import InputError, Precision

# Seconds of diagnosis for one failure, and for one implementation.
SHRINK_SECONDS, DIAGNOSIS_SECONDS = 5.0, 30.0


class Examination:
    """`wanted` says which cases may run in place of refused ones. The rest is as for `Claim`."""

    def __init__(
        self,
        subject: Subject,
        precision: Precision,
        cases: Sequence[Case],
        *,
        hints: Sequence[Case] = (),
        wanted: Callable[[Case], bool] = lambda _: True,
        strict: bool = False,
        diagnose: bool = True,
        shrink: bool = True,
    ) -> None:
        self.results: list[CaseResult] = []
        self.refused: list[Case] = []
        self.subject = subject
        self._precision = precision
        self._wanted = wanted
        self._strict = strict
        self._diagnose = diagnose
        self._seconds_left = DIAGNOSIS_SECONDS if diagnose and shrink else 0.0
        self._shrunk: list[CaseResult] = []
        self._claim = Claim(self._takes, cases, hints)
        self._refused_token = ""
        self._cases: dict[str, Case] = {}
        self._trains = False  # whether it has taken any case of gradients

    @property
    def available(self) -> bool:
        return not self.results or self.results[-1].outcome is not Outcome.UNAVAILABLE

    def shrunk(
        self, result: CaseResult, seconds: float, guesses: Sequence[Case] = ()
    ) -> CaseResult:
        """One of its failures, with the smallest case like it that is found in time."""
        deadline, case = time.monotonic() + seconds, self._cases[result.token]
        result = with_shrunk_case(
            result, case, self.subject, self._precision, self._strict, seconds, guesses
        )
        return replace(result, shrunk_in_part=time.monotonic() > deadline)

    def run(self, trial: Trial) -> None:
        if trial.case.meets_kinks and self.refused and not self._trains and self._refuses(trial):
            trial = (
                trial.rough
            )  # most kernels have no backward pass, and should not wait for bounds
        result = trial.run(self.subject, strict=self._strict, explain=self._diagnose)
        self._trains |= trial.case.check.trains and result.outcome is not Outcome.UNSUPPORTED
        self._claim.note(trial.case, result.outcome is not Outcome.UNSUPPORTED)
        if result.outcome is Outcome.UNSUPPORTED:
            self.refused.append(trial.case)
        self._keep(result, trial.case)

    def run_nearest(self, case: Case, trial_of: Callable[[Case], Trial]) -> None:
        """Run the nearest case that it takes, if that tests anything new."""

        def attempt(nearest: Case) -> bool:
            if not self.available or not self._wanted(nearest):
                return False
            result = trial_of(nearest).run(
                self.subject, strict=self._strict, explain=self._diagnose
            )
            if taken := result.outcome is not Outcome.UNSUPPORTED:
                self._keep(replace(result, stands_for=case.token * (nearest != case)), nearest)
            return taken

        self._refused_token = case.token
        self._claim.follow(case, attempt)

    def _refuses(self, trial: Trial) -> bool:
        try:
            self.subject.observe(trial.rough)
        except NoResult as error:
            return error.outcome is Outcome.UNSUPPORTED
        return False

    def _takes(self, case: Case) -> bool:
        """Its answer is not judged, but a failure to give one is a result like any other."""
        if not self.available or not self._wanted(case):
            return False
        try:
            self.subject.observe(Trial(case, self._precision).rough)
        except NoResult as error:
            if error.outcome is Outcome.UNSUPPORTED:
                return False
            identity = (self.subject.name, self._precision, case.token, case.features)
            failure = CaseResult(*identity, error.outcome, message=str(error))
            spec = case.named_cell.spec
            self._keep(replace(failure, cell_spec=spec, stands_for=self._refused_token), case)
            self._claim.note(case, True)
        return True

    def _keep(self, result: CaseResult, case: Case) -> None:
        self.results.append(result)  # now, since an interrupt may come while it is shrunk
        self._cases[result.token] = case
        if self._seconds_left <= 0 or not result.outcome.can_be_shrunk:
            return
        earlier = [each for each in self._shrunk if _may_have_one_cause(each, result)]
        if any(_accounts_for(each, result) for each in earlier):
            return
        started, seconds = time.monotonic(), min(SHRINK_SECONDS, self._seconds_left)
        guesses = [each for each in (_on_cell_of(case, e.shrunk) for e in earlier) if each]
        self.results[-1] = result = self.shrunk(result, seconds, guesses)
        self._shrunk.append(result)
        self._seconds_left -= time.monotonic() - started


def _may_have_one_cause(shrunk: CaseResult, result: CaseResult) -> bool:
    if shrunk.outcome is not result.outcome:
        return False
    cause = cause_of(result)
    return cause == cause_of(shrunk) if cause else shrunk.symptom == result.symptom


def _accounts_for(shrunk: CaseResult, result: CaseResult) -> bool:
    """Without a cause to go by, only shrinking shows whether another cell has the same fault."""
    trigger = Trigger.of(shrunk.shrunk)
    is_comparable = cause_of(result) or shrunk.features[0] == result.features[0]
    return bool(is_comparable and trigger and trigger.is_in(Trigger.of(result.token)))


def _on_cell_of(case: Case, token: str) -> Case | None:
    """Another failure's shrunk case on this case's cell, if this one has all that it needs."""
    trigger, recipe = Trigger.of(token), recipe_in(token)
    if recipe and trigger and trigger.is_in(Trigger.of(case.token)):
        with suppress(InputError):
            return replace(case, **vars(replace(recipe, cell=case.cell, seed=case.seed)))
    return None
