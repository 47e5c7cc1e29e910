"""Failures gathered under their causes, each cause once for all cells."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from rnnbench.conformance.triggers import Trigger, cause_of
from rnnbench.exit_codes import ExitCode
from rnnbench.results.outcomes import CaseResult, Outcome


def findings(results: Sequence[CaseResult]) -> list[list[CaseResult]]:
    """Failures and conventions, those with one cause together, the unexcused first.

    Without a known cause, failures that shrink to the same trigger belong together. One that was
    not shrunk joins the first finding that has its cell and symptom, and whose trigger it has.
    """
    notable = (e for e in results if e.outcome.is_failure or e.outcome is Outcome.CONVENTION)
    found = [each for each in notable if not each.stale]
    groups = _grouped(filter(cause_of, found), lambda each: (_kind(each), cause_of(each)))
    unexplained = [each for each in found if not cause_of(each)]
    shrunk = (each for each in unexplained if each.shrunk)
    groups += _grouped(shrunk, lambda e: (_kind(e), e.symptom, Trigger.of(e.shrunk)))
    homes = [(group, {cell_of(e) for e in group}, _shrunk_in(group)) for group in groups]
    orphans: list[CaseResult] = []
    for each in (each for each in unexplained if not each.shrunk):
        own = Trigger.of(each.token)
        fitting = (
            group
            for group, cells, examples in homes
            for example, trigger in examples
            if cell_of(each) in cells and trigger.is_in(own)
            if (_kind(each), each.symptom) == (_kind(example), example.symptom)
        )
        next(fitting, orphans).append(each)
    groups += _grouped(orphans, lambda each: (_kind(each), each.known or each.symptom))
    groups += [[each] for each in results if each.stale]
    return sorted(groups, key=lambda group: group[0].exit_code is ExitCode.OK)


def example_of(finding: Sequence[CaseResult]) -> CaseResult:
    return next(iter(triggers_of(finding).values()), finding[0])


def triggers_of(finding: Sequence[CaseResult]) -> dict[Trigger, CaseResult]:
    """Each way to show the fault that needs no other, and a case that was shrunk to it."""
    examples: dict[Trigger, CaseResult] = {}
    for example, trigger in _shrunk_in(finding):
        examples.setdefault(trigger, example)
    return {
        trigger: example
        for trigger, example in examples.items()
        if not any(other != trigger and other.is_in(trigger) for other in examples)
    }


def cells_of(finding: Iterable[CaseResult]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(cell_of, finding))))


def cell_of(result: CaseResult) -> str:
    return next(iter(result.features), "")


def _shrunk_in(finding: Iterable[CaseResult]) -> list[tuple[CaseResult, Trigger]]:
    return [(e, trigger) for e in finding if e.shrunk and (trigger := Trigger.of(e.shrunk))]


def _kind(result: CaseResult) -> Hashable:
    return result.implementation, result.precision, result.outcome, result.exit_code


def _grouped(
    results: Iterable[CaseResult], key: Callable[[CaseResult], Hashable]
) -> list[list[CaseResult]]:
    groups: dict[Hashable, list[CaseResult]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return list(groups.values())
