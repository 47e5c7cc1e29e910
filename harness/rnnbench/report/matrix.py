"""Conformance, implementation by feature."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from rnnbench.problems.model_tokens import recipe_in
from rnnbench.report import glossary
from rnnbench.report.findings import Finding, Tally, at_worst, tallies
from rnnbench.results import Run
from rnnbench.results.outcomes import CaseResult, Outcome

Place = tuple[str, str, str]  # an implementation, a precision and a feature

# Shrinking may turn the first of each pair into the second, which the first includes.
_SIMPLER = {"bidirectional": "reverse"}


class Example(NamedTuple):
    finding: int  # its index
    case: CaseResult  # what is replayed is the shrunk case, if it has one


@dataclass(frozen=True)
class MatrixEntry:
    outcomes: Counter[Outcome]
    example: Example | None = None  # a failure, or else another convention, that has the feature
    incidental: bool = False  # each of them also shows without the feature

    @property
    def failures(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome.is_failure)

    @property
    def state(self) -> str:
        if self.failures:
            return "incidental" if self.incidental else "failed"
        if self.outcomes[Outcome.CONVENTION]:
            return "convention"
        if passed := self.outcomes[Outcome.PASSED]:
            return "passed" if passed == self.outcomes.total() else "some"
        return "none" if self.outcomes else "untried"


@dataclass(frozen=True)
class FeatureMatrix:
    groups: dict[str, list[str]]  # the features that were tried, under their headings
    rows: list[tuple[Tally, dict[str, MatrixEntry]]]  # by feature
    examples: dict[int, list[CaseResult]]  # by finding: its own, then those that entries lead to


def pooled(runs: Sequence[Run]) -> Run:
    """Shards' cases as one run, without times."""
    return replace(
        runs[-1],
        entrants=tuple(each for run in runs for each in run.entrants),
        measurements=(),
        conformance=at_worst(each for run in runs for each in run.conformance),
    )


def matrix(run: Run, findings: Sequence[Finding]) -> FeatureMatrix:
    counts: dict[Place, Counter[Outcome]] = defaultdict(Counter)
    for each in run.conformance:
        for feature in each.features:
            counts[each.implementation, each.precision, feature][each.outcome] += 1
    groups = _headed(run.conformance)
    sightings: dict[Place, list[_Sighting]] = defaultdict(list)
    for index, finding in enumerate(findings):
        for place, sighting in _sightings(index, finding):
            sightings[place].append(sighting)

    def entry(place: Place) -> MatrixEntry:
        if not (best := min(sightings[place], key=_Sighting.rank, default=None)):
            return MatrixEntry(counts[place])
        return MatrixEntry(counts[place], best.example, not best.is_needed)

    features = [each for own in groups.values() for each in own]
    rows = [
        (tally, {each: entry((tally.implementation, tally.precision, each)) for each in features})
        for tally in tallies(run)
    ]
    examples = {index: list(each.examples) for index, each in enumerate(findings)}
    for index, case in filter(None, (each.example for _, own in rows for each in own.values())):
        if case not in examples[index]:
            examples[index].append(case)
    return FeatureMatrix(groups, rows, examples)


def _headed(cases: Sequence[CaseResult]) -> dict[str, list[str]]:
    """A user's cell goes under the first heading, and any other unknown feature under the last."""
    tried = dict.fromkeys(feature for each in cases for feature in each.features)
    cells = {name for each in cases for name in each.features[:1]}
    groups = {
        heading: [each for each in features if each in tried]
        for heading, features in glossary.FEATURE_GROUPS.items()
    }
    for each in (each for each in tried if each not in glossary.FEATURES):
        groups[glossary.CELL_GROUP if each in cells else [*groups][-1]].append(each)
    return {heading: own for heading, own in groups.items() if own}


class _Sighting(NamedTuple):
    """A failure or another convention, in a case that has some feature."""

    example: Example
    is_needed: bool  # it is not known to show without that feature
    size: int

    def rank(self) -> tuple[bool, bool, bool, int]:
        """The most telling first."""
        case = self.example.case
        return not case.outcome.is_failure, not self.is_needed, not case.shrunk, self.size


def _sightings(index: int, finding: Finding) -> Iterator[tuple[Place, _Sighting]]:
    smallest = {each.shrunk: _features(each.shrunk) for each in finding.cases if each.shrunk}
    for case in finding.cases:
        if case.stale:
            continue
        shrunk = smallest.get(case.shrunk, ())
        needed = _needed(case.features, [shrunk] if shrunk else smallest.values())
        for feature in case.features:
            shown = case if feature in shrunk else replace(case, shrunk="")
            size = _size(shown.shrunk or shown.token)
            sighting = _Sighting(Example(index, shown), feature in needed, size)
            yield (case.implementation, case.precision, feature), sighting


def _needed(features: Sequence[str], smallest: Iterable[Sequence[str]]) -> set[str]:
    """Those that a shrunk case of the same cause kept. If no such case fits, any may be to blame.

    The cell is to blame where nothing else was kept.
    """
    needed: set[str] = set()
    had = {*features, *(_SIMPLER[each] for each in features if each in _SIMPLER)}
    for kept in (set(each[1:]) for each in smallest if each and had >= set(each[1:])):
        needed |= {e for e in features if {e, _SIMPLER.get(e)} & kept} or set(features[:1])
    return needed or set(features)


@cache
def _features(token: str) -> tuple[str, ...]:
    return recipe.features if (recipe := recipe_in(token)) else ()


@cache
def _size(token: str) -> int:
    """A plain case counts as smaller than any with more features."""
    recipe = recipe_in(token)
    sizes = (recipe.steps, recipe.batch, recipe.inputs, recipe.hidden) if recipe else ()
    return 10**6 * len(_features(token)) + sum(sizes)
