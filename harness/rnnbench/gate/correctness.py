"""Where head does worse than base. Base is asked only where head leaves room for that."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from rnnbench.conformance import Case, CaseResult, Outcome, account, run_suite
from rnnbench.exit_codes import ExitCode
from rnnbench.gate.sides import Side
from rnnbench.problems.tokens import read_token
from rnnbench.results import Measurement
from rnnbench.results.records import Loss, Regression
from rnnops import BuildError

# A clear loss of accuracy: this many times base's error. Errors far inside their bounds differ by
# chance, so base counts as having used at least this share of the bound.
ACCURACY_FACTOR, _LEAST_MARGIN = 4, 0.05

# Runs the cases with these tokens, or all of them, on one side.
Suite: TypeAlias = Callable[[Side, Sequence[str] | None], list[CaseResult]]


@dataclass(frozen=True)
class Findings:
    regressions: tuple[Regression, ...]
    old_failures: tuple[str, ...]


def loss(base: CaseResult, head: CaseResult) -> Loss | None:
    if head.outcome is Outcome.UNAVAILABLE:
        return Loss.BROKEN
    if base.outcome.is_failure and base.outcome is not Outcome.UNAVAILABLE:  # that one never ran
        return None
    if head.outcome.is_failure:
        if head.known:
            return Loss.SUITE  # an entry cannot excuse what base got right, unless that is accepted
        return Loss.WRONG if head.exit_code is ExitCode.WRONG else Loss.BROKEN
    if head.outcome is Outcome.UNSUPPORTED:
        return None if base.outcome is Outcome.UNSUPPORTED else Loss.SUPPORT
    if base.outcome is not Outcome.PASSED:
        return None
    if head.outcome is Outcome.CONVENTION:
        return Loss.WRONG
    has_grown = (head.error or 0) > ACCURACY_FACTOR * (base.error or 0)
    if head.activation_error != base.activation_error and not has_grown:
        return None  # the margins are of other bounds
    return Loss.ACCURACY if _is_coarse(head, base.margin or 0) else None


def findings_in(pairs: Iterable[tuple[CaseResult, CaseResult]]) -> Findings:
    """Each pair is base's result and head's."""
    regressions, old = [], []
    for base, head in pairs:
        if kind := loss(base, head):
            message = _account(kind, base, head)
            regressions.append(Regression(kind, head.token, head.precision, message))
        elif head.outcome.is_failure:
            old.append(head.token)
    return Findings(tuple(regressions), tuple(old))


def judge(suite: Suite, base: Side, head: Side) -> tuple[list[CaseResult], Findings]:
    """Head's results, and what they show beside base's."""
    results = suite(head, None)
    _require_available(head, results)
    doubtful = [each for each in results if each.outcome is not Outcome.PASSED or _is_coarse(each)]
    before = suite(base, [each.token for each in doubtful]) if doubtful else []
    _require_available(base, before)
    by_token = {each.token: each for each in before}  # base's definition may give other cases
    # What base took in place of a case that both refuse, head must still take.
    seen = {each.token for each in results}
    if unseen := [e.token for e in before if e.stands_for and e.token not in seen]:
        doubtful += [each for each in suite(head, unseen) if each.token in unseen]
    pairs = ((by_token.get(each.token) or never_run(each), each) for each in doubtful)
    return results, findings_in(pairs)


def cases_with(tokens: Sequence[str] | None, cases: Sequence[Case]) -> list[Case]:
    """All the cases, or those with these tokens. A token may be of one that stood for another."""
    if tokens is None:
        return list(cases)
    by_token, by_cell = {each.token: each for each in cases}, {each.cell: each for each in cases}
    recipes = {token: read_token(token) for token in tokens}
    return [
        by_token.get(token) or replace(by_cell[recipe.cell], **vars(recipe))
        for token, recipe in recipes.items()
        if recipe.cell in by_cell
    ]


def present_suite(impl: str, cases: Sequence[Case], **options: Any) -> Suite:
    """The suite of the rnnbench that is running. `options` are those of `run_suite`."""

    def run(side: Side, tokens: Sequence[str] | None) -> list[CaseResult]:
        contestants, chosen = [side.contestant(impl)], cases_with(tokens, cases)
        return run_suite(contestants, cases=chosen, follow=True, diagnose=tokens is None, **options)

    return run


def findings_alone(results: Iterable[CaseResult]) -> Findings:
    """With no base to compare with, every failure counts that is not a known one."""
    failed = (each for each in results if each.outcome.is_failure and not each.known)
    return findings_in((never_run(each), each) for each in failed)


def never_run(result: CaseResult) -> CaseResult:
    """In place of a result of base's that could excuse nothing."""
    return replace(result, outcome=Outcome.UNSUPPORTED)


def _is_coarse(result: CaseResult, base_margin: float = 0) -> bool:
    return (result.margin or 0) > ACCURACY_FACTOR * max(base_margin, _LEAST_MARGIN)


def _require_available(side: Side, results: Sequence[CaseResult]) -> None:
    for each in results:
        if each.outcome is Outcome.UNAVAILABLE:
            raise BuildError(f"{side.name} cannot be judged: {each.message}")


def _account(kind: Loss, base: CaseResult, head: CaseResult) -> str:
    if kind is Loss.ACCURACY:
        shares = f"{head.margin:.2g} of its bound, and was {base.margin or 0:.2g}"
        return f"{head.token}: the error is {shares}"
    if isinstance(head, Measurement):  # no `rnnbench conform` replays a workload
        return f"{head.token}: {head.message}"
    return account(head)
