"""What the first screen says: whose results the verdict covers, and what each suite is."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from rnnbench.problems.model_tokens import is_of_model
from rnnbench.report import glossary
from rnnbench.report.findings import at_worst, faults, key_of
from rnnbench.report.speed import Board, precision_order
from rnnbench.results import Role, Run
from rnnbench.results.outcomes import CaseResult, Outcome, by_run, is_barely_tested
from rnnbench.results.records import GateRecord, Verdict
from rnnbench.wording import listed, plural

_BREAKDOWNS = {
    Outcome.CRASHED: "crashed",
    Outcome.TIMED_OUT: "hung",
    Outcome.UNAVAILABLE: "did not build or load, or kept hanging",
}
_THIN = "had too few test cases judged in {} for a verdict"


@dataclass(frozen=True)
class VerdictScope:
    """Whose results a verdict rests on."""

    covered: list[str]
    others: list[str]  # that took part
    peers: list[str]  # among both
    cases: Sequence[CaseResult]  # that count, each at its worst
    workloads: Sequence[CaseResult]  # likewise

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        seen = {e.implementation for run in runs for e in (*run.conformance, *run.measurements)}
        entrants = [each for run in runs for each in run.entrants if each.decides or not run.gate]
        covered = list(dict.fromkeys(each.implementation for each in entrants if each.decides))
        present = {
            e.implementation: e for e in entrants if e.implementation in seen and not e.absence
        }
        return cls(
            covered,
            [name for name in present if name not in covered],
            [name for name, each in present.items() if each.role is Role.PEER],
            at_worst(each for run in runs for each in _deciding(run, run.conformance)),
            at_worst(each for run in runs for each in _deciding(run, run.measurements)),
        )

    @property
    def passed_cases(self) -> int:
        return sum(each.outcome is Outcome.PASSED for each in self.cases)

    @property
    def passed_workloads(self) -> int:
        return sum(each.outcome is Outcome.PASSED for each in self.workloads)

    @property
    def precisions(self) -> list[str]:
        """In which something was passed."""
        found = {e.precision for e in (*self.cases, *self.workloads) if e.outcome is Outcome.PASSED}
        return sorted(found, key=lambda each: (precision_order(each), each))

    @property
    def not_passed(self) -> str:
        """As in "failed 3 cases, and declined 9 cases as unsupported"."""
        cases = [each for each in self.cases if each.token]  # one without stands for them all
        failed, workloads = (
            [each for each in own if each.outcome.is_failure] for own in (cases, self.workloads)
        )
        counts = {"case": len(failed), "workload": len(workloads)}
        failures = listed(plural(count, noun) for noun, count in counts.items() if count)
        known = sum(bool(each.known) for each in (*failed, *workloads))
        refused = sum(each.outcome is Outcome.UNSUPPORTED for each in cases)
        said = (
            failures and f"failed {failures}" + f" ({known} listed as known)" * bool(known),
            refused and f"declined {plural(refused, 'case')} as unsupported",
        )
        return ", and ".join(each for each in said if each)

    @property
    def unjudged(self) -> int:
        return sum(each.outcome is Outcome.UNJUDGED for each in self.cases)

    @property
    def unchecked(self) -> list[str]:
        """Those who are covered, but of whom no conformance case was judged."""
        judged = {
            e.implementation for e in self.cases if e.outcome.is_judged or e.outcome.is_failure
        }
        return [name for name in self.covered if name not in judged]


def reasons(runs: Sequence[Run], name_of: Callable[[str], str] = str) -> list[str]:
    """Why runs did not pass, in sentences. Wrong results have their findings instead."""
    found = (each for run in runs if run.exit_code for each in _reasons(run))
    return list(dict.fromkeys(f"{name_of(name)} {what}." for name, what in found))


def _reasons(run: Run) -> Iterator[tuple[str, str]]:
    results, counted = _deciding(run, (*run.conformance, *run.measurements)), faults([run])
    for each in results:
        if each.outcome in _BREAKDOWNS and key_of(each) in counted:
            yield each.implementation, _BREAKDOWNS[each.outcome]
    if run.gate:
        yield from ((run.gate.implementation, each) for each in _gates_reasons(run.gate))
        return
    judged = {e.implementation for e in results if e.outcome is Outcome.PASSED or e.exit_code}
    for entrant in (each for each in run.entrants if each.decides):
        if entrant.absence:
            yield entrant.implementation, "could not run"
        elif entrant.implementation not in judged and not run.partial:
            yield entrant.implementation, "passed no case or workload"
    for own in by_run(results):
        if own[0].implementation in judged and is_barely_tested(own):
            yield own[0].implementation, _THIN.format(own[0].precision)


def _gates_reasons(gate: GateRecord) -> Iterator[str]:
    if losses := dict.fromkeys(each.loss for each in gate.regressions if not each.accepted):
        yield f"got worse: {listed(losses)}"
    verdicts = Counter(each.verdict for each in gate.comparisons if not each.accepted)
    said = {Verdict.SLOWER: "got slower", Verdict.UNDECIDED: "had times too noisy to judge"}
    if speed := listed(
        f"{words} on {plural(verdicts[each], 'workload')}"
        for each, words in said.items()
        if verdicts[each]
    ):
        yield speed
    yield from map(_THIN.format, gate.barely_tested)


def _deciding(run: Run, results: Sequence[CaseResult]) -> list[CaseResult]:
    names = {each.implementation for each in run.entrants if each.decides}
    return [each for each in results if each.implementation in names]


def subject_of(board: Board) -> str:
    """As in "Small batches (1 or 2 rows)"."""
    workloads = [row.workload for row in board.ranking.rows]
    if files := model_files(board):
        models = listed(files) if len(files) <= 3 else plural(len(files), "model")
        where = " in training" * workloads[0].training
        return f"The recurrent layers of {models}{where}, timed alone"
    rows = glossary.rows_of(workloads)
    return glossary.suite(board.ranking.suite).title + f" ({rows})" * bool(rows)


def model_files(board: Board) -> list[str]:
    tokens = (row.workload.token for row in board.ranking.rows)
    return list(dict.fromkeys(each.partition(":")[0] for each in tokens if is_of_model(each)))
