"""What the first screen says: whose results the verdict covers, and how fast each suite ran."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from rnnbench.problems.model_tokens import is_of_model
from rnnbench.report import glossary
from rnnbench.report.speed import Board, precision_order
from rnnbench.results import Role, Run
from rnnbench.results.outcomes import CaseResult, Outcome
from rnnbench.wording import listed, plural


@dataclass(frozen=True)
class VerdictScope:
    """Whose results a verdict rests on."""

    covered: list[str]
    others: list[str]  # that took part
    peers: list[str]  # among both
    cases: list[CaseResult]  # that those who are covered passed
    workloads: list[CaseResult]  # likewise
    unchecked: list[str]  # those who are covered, but of whom no conformance case was judged

    @classmethod
    def of(cls, runs: Sequence[Run]) -> Self:
        results = [each for run in runs for each in (*run.conformance, *run.measurements)]
        seen = {each.implementation for each in results}
        entrants = [each for run in runs for each in run.entrants if each.decides or not run.gate]
        covered = list(dict.fromkeys(each.implementation for each in entrants if each.decides))
        present = {
            e.implementation: e for e in entrants if e.implementation in seen and not e.absence
        }

        cases = [each for run in runs for each in run.conformance]
        judged = {e.implementation for e in cases if e.outcome.is_judged or e.outcome.is_failure}

        def passed(results: Sequence[CaseResult]) -> list[CaseResult]:
            own = (
                e for e in results if e.outcome is Outcome.PASSED and e.implementation in covered
            )
            return list({(e.implementation, e.precision, e.token): e for e in own}.values())

        return cls(
            covered,
            [name for name in present if name not in covered],
            [name for name, each in present.items() if each.role is Role.PEER],
            passed(cases),
            passed([each for run in runs for each in run.measurements]),
            [name for name in covered if name not in judged],
        )

    @property
    def precisions(self) -> list[str]:
        found = {each.precision for each in (*self.cases, *self.workloads)}
        return sorted(found, key=lambda each: (precision_order(each), each))


def by_suite(boards: Sequence[Board]) -> list[list[Board]]:
    """Each run's suite on each device, the widest precision first."""
    found: dict[tuple[str, str, str], list[Board]] = {}
    for board in boards:
        key = board.run.id, board.ranking.suite, board.ranking.device
        found.setdefault(key, []).append(board)
    return list(found.values())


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
