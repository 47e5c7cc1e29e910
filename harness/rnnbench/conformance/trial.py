"""Judging one case: its inputs and bounds are made once, for any number of implementations."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from rnnbench.conformance import checks, diagnosis, shrinking
from rnnbench.conformance.checks import Observation
from rnnbench.problems.case_arrays import expectation_of, problems_of
from rnnbench.problems.cases import Case
from rnnbench.problems.cells import CellLike
from rnnbench.problems.problem import Problem
from rnnbench.problems.tokens import Values
from rnnbench.results.outcomes import IN_SHRUNK_CASE, CaseResult, NoResult, Outcome
from rnnbench.workers.blame import line_of_kernel
from rnnops import Implementation, Precision
from rnnops.reference.bounds import Expectation, Judgement
from rnnops.registry import BUILT_IN

# Trying every known mistake takes a hundred runs of the reference; larger cases are shrunk first.
_EXPLAINABLE_SIZE, _EXPLAINABLE_STEPS = 2_000_000, 40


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
        try:
            check = trial.case.check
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

    @cached_property
    def problems(self) -> list[Problem]:
        return problems_of(self.case, self.precision)

    @cached_property
    def expectations(self) -> list[Expectation]:
        return list(map(expectation_of, self.problems))

    def run(self, subject: Subject, *, strict: bool = False, explain: bool = True) -> CaseResult:
        """`strict` counts another convention as wrong, as it always is for the project's own."""
        started = time.monotonic()
        try:
            observations = subject.observe(self)
        except NoResult as error:
            found: dict[str, Any] = {"outcome": error.outcome, "message": str(error)}
        else:
            found = self._judge(observations, strict or subject.name in BUILT_IN, explain)
        identity = (subject.name, self.precision, self.case.token, self.case.features)
        seconds = round(time.monotonic() - started, 4)
        return CaseResult(*identity, **found, seconds=seconds, cell_spec=self.case.named_cell.spec)

    def _judge(
        self, observations: list[Observation], strict: bool, explain: bool
    ) -> dict[str, Any]:
        for seen in observations:
            if seen.complaint:
                text = seen.complaint
                return {"outcome": Outcome.WRONG, "message": text, "diagnosis": text}
        judged = [
            (seen, self.expectations[seen.problem].judge(seen.outputs, seen.gradients))
            for seen in observations
        ]
        judgements = [judgement for _, judgement in judged]
        figures = _figures(judgements)
        failed = [(seen, judgement) for seen, judgement in judged if judgement.margin > 1]
        if self._is_undefined:
            return {"outcome": Outcome.UNJUDGED, "message": "the cell's equations give only NaN"}
        if not failed:
            if all(judgement.passed for judgement in judgements):
                return {"outcome": Outcome.PASSED, **figures}
            return {"outcome": Outcome.UNJUDGED, "message": "too sensitive to rounding"}
        conventions = [self._convention(seen) for seen, _ in failed]
        first = conventions.index("") if "" in conventions else 0
        (seen, judgement), cause = failed[first], conventions[first]
        outcome = Outcome.CONVENTION if cause and not strict else Outcome.WRONG
        if explain and not cause:
            right = {each.problem for each, verdict in judged if verdict.passed}
            cause = self._cause(seen, judgement, right)
        message = f"{seen.label}: {judgement.account}" if seen.label else judgement.account
        symptom = diagnosis.symptom(seen, judgement, self.expectations[seen.problem])
        about = {"message": message, "diagnosis": cause, "symptom": symptom}
        return {"outcome": outcome, **about, **figures}

    @cached_property
    def _is_undefined(self) -> bool:
        """As with a logarithm of a negative sum. Any kernel that gave NaN would pass."""
        y = self.expectations[0].outputs.y[self.problems[0].valid[:, :, 0]]
        is_planted = self.case.values in (Values.NAN, Values.INFINITE)
        return bool(y.size and np.isnan(y).all()) and not is_planted

    def _convention(self, seen: Observation) -> str:
        problem, expectation = self.problems[seen.problem], self.expectations[seen.problem]
        if _has_own_dropout_mask(seen, problem, expectation, self.precision):
            return "dropout draws a mask of its own, so only the first layer was judged"
        return diagnosis.convention_of(seen, problem, expectation, seen.cuts)

    def _cause(self, seen: Observation, judgement: Judgement, right: set[int]) -> str:
        """`right` holds the problems that some call of the check solved."""
        problem, expectation = self.problems[seen.problem], self.expectations[seen.problem]
        if near := diagnosis.rounding_sized(seen, judgement, expectation):
            small = _explainable(self.case)
            return (small and diagnosis.explain(seen, judgement, problem, expectation)) or near
        fits = [each.judge(seen.outputs).passed for each in self.expectations]
        if any(fits) and not fits[seen.problem]:
            return f"gives another call's results {seen.label}".strip()
        if seen.label and seen.problem in right:
            return f"wrong only {seen.label}"
        if not _explainable(self.case):
            return ""
        known = diagnosis.explain(seen, judgement, problem, expectation)
        return known or diagnosis.describe(seen, problem, expectation)


def _explainable(case: Case) -> bool:
    return case.size <= _EXPLAINABLE_SIZE and case.cell_steps <= _EXPLAINABLE_STEPS


def _has_own_dropout_mask(
    seen: Observation, problem: Problem, expectation: Expectation, precision: Precision
) -> bool:
    """The first layer is right, and the others are neither as expected nor as without dropout."""
    if problem.dropout_seed is None or not 0 < problem.rnn.dropout < 1:
        return False
    part = expectation.judge(seen.outputs).part
    if part is None or not part.layer or not np.isfinite(seen.outputs[0]).all():
        return False
    without = replace(problem, upstream=None, dropout_seed=None).expect(precision)
    return not without.judge(seen.outputs).passed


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
