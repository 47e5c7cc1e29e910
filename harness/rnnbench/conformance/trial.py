"""Judging one case: its inputs and bounds are made once, for any number of implementations."""

import math
import re
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from rnnbench.conformance import checks, diagnosis, shrinking
from rnnbench.conformance.checks import Observation
from rnnbench.conformance.covering import covering_error
from rnnbench.problems.case_arrays import expectation_of, forgets, problems_of, rough_problems_of
from rnnbench.problems.cases import Case
from rnnbench.problems.cells import CellLike
from rnnbench.problems.problem import Problem
from rnnbench.problems.tokens import Check, Values
from rnnbench.results.outcomes import IN_SHRUNK_CASE, CaseResult, NoResult, Outcome, Symptom
from rnnbench.workers.blame import line_of_kernel
from rnnops import Implementation, Precision
from rnnops.reference.bounds import Expectation, Judgement
from rnnops.registry import BUILT_IN

# Trying every known mistake takes a hundred runs of the reference; larger cases are shrunk first.
_EXPLAINABLE_SIZE, _EXPLAINABLE_STEPS = 2_000_000, 40
_BAD_ADDRESS = re.compile("Segmentation fault|Bus error|SEGV")
_OUTSIDE = "it reads or writes outside an array that it was given"
_APPROXIMATE = (Symptom.NEAR_MISS, Symptom.VALUES, Symptom.NEAR_MISS_IN_GRADIENTS)
_SYSTEMATIC = "a systematic error, as from a wrong scale or zero point"


class Subject(Protocol):
    """An implementation under test, here or in a worker."""

    @property
    def name(self) -> str: ...

    def observe(self, trial: "Trial") -> list[Observation]:
        """Make the case's calls, or raise NoResult."""


class InProcess:
    def __init__(self, implementation: Implementation) -> None:
        self.name = implementation.name
        self._implementation = implementation

    def observe(self, trial: "Trial") -> list[Observation]:
        check = trial.case.check
        if check.manner == Check.GUARDED:
            raise NoResult(Outcome.UNSUPPORTED, "only a worker is given an unreadable page")
        try:
            seen = checks.perform(self._implementation, trial.precision, check, trial.problems)
            # As through a worker, so that a result of the wrong structure raises here too.
            return [Observation.decode(each.encode()) for each in seen]
        except Exception as error:
            kind, line = type(error), line_of_kernel(error, self._implementation)
            raise NoResult.raised(
                lambda b: issubclass(kind, b), kind.__name__, str(error), line
            ) from error


class Trial:
    def __init__(self, case: Case, precision: Precision) -> None:
        self.case = case
        self.precision = precision
        self.declared_errors: set[float] = set()  # of those who have been judged on it
        self._allowing: dict[float, Trial] = {}
        self._others: dict[Case, Trial] = {}

    @cached_property
    def problems(self) -> list[Problem]:
        return problems_of(self.case, self.precision)

    @cached_property
    def expectations(self) -> list[Expectation]:
        return list(map(expectation_of, self.problems))

    @cached_property
    def rough(self) -> "Trial":
        """One that is quick to make, to learn whether the case is taken at all."""
        rough = Trial(self.case, self.precision)
        rough.problems = rough_problems_of(self.case, self.precision)
        return rough

    def solve(self) -> None:
        """Work out now all that judging will need."""
        _ = self.expectations, self._forgets

    def of(self, case: Case) -> "Trial":
        """That of a case which runs in this one's place, made once for all who refuse this one."""
        if case == self.case:
            return self
        return self._others.setdefault(case, Trial(case, self.precision))

    def allowing(self, activation_error: float) -> "Trial":
        """The same inputs, with the bounds of an implementation that declares this error."""
        if activation_error and activation_error not in self._allowing:
            other = self._allowing[activation_error] = Trial(self.case, self.precision)
            other.problems = [replace(e, activation_error=activation_error) for e in self.problems]
        return self._allowing.get(activation_error, self)

    def run(self, subject: Subject, *, strict: bool = False, explain: bool = True) -> CaseResult:
        """`strict` counts another convention as wrong, as it always is for the project's own."""
        started = time.monotonic()
        try:
            observations = subject.observe(self)
        except NoResult as error:
            found: dict[str, Any] = {"outcome": error.outcome, "message": str(error)}
            if self._was_the_guard(error, subject):
                found = {"outcome": Outcome.WRONG, "message": str(error), "diagnosis": _OUTSIDE}
        else:
            declared, strict = observations[0].activation_error, strict or subject.name in BUILT_IN
            found = self.allowing(declared)._judge(observations, strict, explain)
            found["activation_error"] = declared
            self.declared_errors.add(declared)
        identity = (subject.name, self.precision, self.case.token, self.case.features)
        seconds = round(time.monotonic() - started, 4)
        return CaseResult(*identity, **found, seconds=seconds, cell_spec=self.case.named_cell.spec)

    def _was_the_guard(self, error: NoResult, subject: Subject) -> bool:
        """Whether it died of a bad address, and does not on ordinary arrays."""
        is_guarded = self.case.check.manner == Check.GUARDED
        if not (
            is_guarded and error.outcome is Outcome.CRASHED and _BAD_ADDRESS.search(str(error))
        ):
            return False
        try:
            subject.observe(Trial(replace(self.case, check=self.case.check.plain), self.precision))
        except NoResult:
            return False
        return True

    def _judge(
        self, observations: list[Observation], strict: bool, explain: bool
    ) -> dict[str, Any]:
        for seen in observations:
            if seen.complaint:
                text = seen.complaint
                return {"outcome": Outcome.WRONG, "message": text, "diagnosis": text}
        if not self._forgets:
            message = "the cell remembers too long for its steps to be tiled"
            return {"outcome": Outcome.UNJUDGED, "message": message}
        unfinished = next((seen.unfinished for seen in observations if seen.unfinished), "")
        judged = [
            (seen, self.expectations[seen.problem].judge(seen.outputs, seen.gradients))
            for seen in observations
            if not seen.unfinished
        ]
        judgements = [judgement for _, judgement in judged]
        figures = _figures(judgements)
        failed = [(seen, judgement) for seen, judgement in judged if judgement.margin > 1]
        if self._is_undefined:
            return {"outcome": Outcome.UNJUDGED, "message": "the cell's equations give only NaN"}
        if not failed:
            if all(judgement.passed for judgement in judgements) and not unfinished:
                return {"outcome": Outcome.PASSED, **figures}
            return {
                "outcome": Outcome.UNJUDGED,
                "message": unfinished or "too sensitive to rounding",
            }
        conventions = [self._convention(seen) for seen, _ in failed]
        first = conventions.index("") if "" in conventions else 0
        (seen, judgement), cause = failed[first], conventions[first]
        outcome = Outcome.CONVENTION if cause and not strict else Outcome.WRONG
        symptom = diagnosis.symptom(seen, judgement, self.expectations[seen.problem])
        if not cause and seen.mask_fault and self._has_own_mask(seen):
            cause = seen.mask_fault
        elif explain and not cause:
            right = {each.problem for each, verdict in judged if verdict.passed}
            cause, is_specific = self._cause(seen, judgement, right)
            if not is_specific and symptom in _APPROXIMATE:
                missed = [
                    e for (e, _), excuse in zip(failed, conventions, strict=True) if not excuse
                ]
                figures["covering_error"] = covering_error(self.problems, missed)
        message = f"{seen.label}: {judgement.account}" if seen.label else judgement.account
        about = {"message": message, "diagnosis": cause, "symptom": symptom}
        return {"outcome": outcome, **about, **figures}

    @cached_property
    def _forgets(self) -> bool:
        return not self.case.tiling or forgets(self.problems[0], self.expectations[0])

    @cached_property
    def _is_undefined(self) -> bool:
        """As with a logarithm of a negative sum. Any kernel that gave NaN would pass."""
        y = self.expectations[0].outputs.y[self.problems[0].valid[:, :, 0]]
        is_planted = self.case.values in (Values.NAN, Values.INFINITE)
        return bool(y.size and np.isnan(y).all()) and not is_planted

    def _convention(self, seen: Observation) -> str:
        problem, expectation = self.problems[seen.problem], self.expectations[seen.problem]
        if self._has_own_mask(seen):
            own = "dropout draws a mask of its own, so only the first layer was judged"
            return "" if seen.mask_fault else own
        return diagnosis.convention_of(seen, problem, expectation, seen.cuts)

    def _has_own_mask(self, seen: Observation) -> bool:
        """The first layer is right. The others are neither as expected nor as without dropout."""
        problem, expectation = self.problems[seen.problem], self.expectations[seen.problem]
        if problem.dropout_seed is None or not 0 < problem.rnn.dropout < 1:
            return False
        part = expectation.judge(seen.outputs).part
        if part is None or not part.layer or not np.isfinite(seen.outputs[0]).all():
            return False
        without = replace(problem, upstream=None, dropout_seed=None).expect()
        return not without.judge(seen.outputs).passed

    def _cause(self, seen: Observation, judgement: Judgement, right: set[int]) -> tuple[str, bool]:
        """It, and whether it is more than a description of the errors.

        `right` holds the problems that some call of the check solved.
        """
        problem, expectation = self.problems[seen.problem], self.expectations[seen.problem]
        if judgement.systematic:
            return _SYSTEMATIC, True
        near, small = (
            diagnosis.rounding_sized(seen, judgement, expectation),
            _explainable(self.case),
        )
        if not near:
            fits = [each.judge(seen.outputs).passed for each in self.expectations]
            if any(fits) and not fits[seen.problem]:
                return f"gives another call's results {seen.label}".strip(), True
            if seen.label and seen.problem in right:
                return f"wrong only {seen.label}", True
        if small and (known := diagnosis.explain(seen, judgement, problem, expectation)):
            return known, True
        return near or (diagnosis.describe(seen, problem, expectation) if small else ""), False


def _explainable(case: Case) -> bool:
    return case.size <= _EXPLAINABLE_SIZE and case.cell_steps <= _EXPLAINABLE_STEPS


def _figures(judgements: Sequence[Judgement]) -> dict[str, float | None]:
    def rounded(value: float) -> float | None:
        return float(f"{value:.4g}") if math.isfinite(value) else None

    return {
        "margin": rounded(max(each.margin for each in judgements)),
        "error": rounded(max(each.error for each in judgements)),
        "judged": rounded(min(each.judged for each in judgements)),
    }


def with_shrunk_case(
    result: CaseResult,
    case: Case,
    subject: Subject,
    precision: Precision,
    strict: bool,
    seconds: float,
    guesses: Iterable[Case] = (),
) -> CaseResult:
    """The failure, with the smallest case like it that is found in time, and that one's cause."""

    def run(smaller: Case, explain: bool) -> CaseResult:
        return Trial(smaller, precision).run(subject, strict=strict, explain=explain)

    smallest = shrinking.smallest_like(result, case, run, seconds, guesses)
    if smallest == case:
        return replace(result, shrunk=case.token)
    cause = result.diagnosis
    if result.outcome is Outcome.WRONG and not cause and not _explainable(case):
        # So small a case can match a mistake that is only a part of the truth.
        cause = run(smallest, True).diagnosis
        cause = cause and IN_SHRUNK_CASE + cause
    return replace(result, shrunk=smallest.token, diagnosis=cause)


def judge_case(
    case: Case | str,
    implementation: Implementation,
    precision: Precision = "float32",
    *,
    strict: bool = True,
    shrink_seconds: float = 0.0,
    cells: Iterable[CellLike] = (),
) -> CaseResult:
    """Run one case, or its token, in this process. The token may name one of `cells`."""
    case = Case.parse(case, cells) if isinstance(case, str) else case
    subject = InProcess(implementation)
    result = Trial(case, precision).run(subject, strict=strict)
    if shrink_seconds and result.outcome.can_be_shrunk:
        return with_shrunk_case(result, case, subject, precision, strict, shrink_seconds)
    return result
