"""Conformance, implementation by feature."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from rnnbench.report.findings import Finding, Tally, tallies
from rnnbench.results import Run
from rnnbench.results.outcomes import CaseResult, Outcome

# Only the order and the headings: a feature that is not listed goes under the last.
_GROUPS = {
    "Options": "reverse bidirectional stacked heads projected-input no-bias peepholes projection "
    "clip coupled reset-before shortcut activations reverse-activations dropout",
    "Inputs": "initial-state lengths zero-length no-steps empty-batch long large",
    "Values": "strong chaotic saturated huge memory silence firm nan infinite nan-padding",
    "Gradients": "gradients dy-only strided-gradients threaded-gradients pullback-twice "
    "live-pullbacks then-evaluate",
    "Calls": "repeat after-larger after-longer other-weights strided chunks rows threads restarts",
}


@dataclass(frozen=True)
class MatrixEntry:
    outcomes: Counter[Outcome]
    finding: int | None  # the index of the one that explains most of it

    @property
    def failures(self) -> int:
        return sum(count for outcome, count in self.outcomes.items() if outcome.is_failure)

    @property
    def state(self) -> str:
        if self.failures:
            return "failed"
        if self.outcomes[Outcome.CONVENTION]:
            return "convention"
        if passed := self.outcomes[Outcome.PASSED]:
            return "passed" if passed == self.outcomes.total() else "some"
        return "none" if self.outcomes else "untried"


@dataclass(frozen=True)
class FeatureMatrix:
    groups: dict[str, list[str]]  # the features that were tried, under their headings
    rows: list[tuple[Tally, list[MatrixEntry]]]


def pooled(runs: Sequence[Run]) -> Run:
    """Shards' cases as one run, without times."""
    return replace(
        runs[-1],
        entrants=tuple(each for run in runs for each in run.entrants),
        measurements=(),
        conformance=at_worst(each for run in runs for each in run.conformance),
    )


def at_worst(results: Iterable[CaseResult]) -> tuple[CaseResult, ...]:
    """Each case once, with the worst outcome that it had."""
    cases: dict[tuple[str, str, str], CaseResult] = {}
    for each in results:
        cases[key_of(each)] = max(each, cases.get(key_of(each), each), key=_badness)
    return tuple(cases.values())


def key_of(case: CaseResult) -> tuple[str, str, str]:
    return case.implementation, case.precision, case.token


def _badness(case: CaseResult) -> tuple[bool, bool]:
    return bool(case.exit_code), case.outcome.is_failure


def matrix(run: Run, findings: Sequence[Finding]) -> FeatureMatrix:
    counts: dict[tuple[str, str, str], Counter[Outcome]] = defaultdict(Counter)
    for each in run.conformance:
        for feature in each.features:
            counts[each.implementation, each.precision, feature][each.outcome] += 1
    tried = dict.fromkeys(feature for _, _, feature in counts)
    kinds = list(dict.fromkeys(name for each in run.conformance for name in each.features[:1]))
    groups = {"Cell": kinds} | {
        heading: [each for each in words.split() if each in tried]
        for heading, words in _GROUPS.items()
    }
    listed = {each for features in groups.values() for each in features}
    groups["Calls"] += [each for each in tried if each not in listed]
    rows = []
    for tally in tallies(run):
        own = (tally.implementation, tally.precision)
        cells = [
            MatrixEntry(counts[*own, feature], _explanation(findings, own, feature))
            for features in groups.values()
            for feature in features
        ]
        rows.append((tally, cells))
    return FeatureMatrix({heading: each for heading, each in groups.items() if each}, rows)


def _explanation(findings: Sequence[Finding], own: tuple[str, str], feature: str) -> int | None:
    weights = {
        index: (each.example.outcome.is_failure, each.features[feature])
        for index, each in enumerate(findings)
        if each.features[feature] and key_of(each.example)[:2] == own
    }
    return max(weights, key=weights.__getitem__, default=None)
