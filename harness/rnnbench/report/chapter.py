"""All that the site says about one machine."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from rnnbench.exit_codes import ExitCode, worst
from rnnbench.report import changes, glossary, history
from rnnbench.report.findings import Finding, Omission, faults, findings, omissions
from rnnbench.report.history import Digest
from rnnbench.report.matrix import FeatureMatrix, matrix, pooled
from rnnbench.report.speed import Board, boards, precision_order
from rnnbench.report.summary import VerdictScope, reasons
from rnnbench.results import Measurement, Run
from rnnbench.results.doubts import impossible_times
from rnnbench.results.outcomes import CaseResult
from rnnbench.results.standings import left_out
from rnnbench.wording import listed, verdict


@dataclass(frozen=True)
class Chapter:
    machine: str  # its title
    behind: bool  # it was last seen at an older commit than another machine
    digests: Sequence[Digest]  # its whole history
    runs: list[Run]  # those that are shown in full, the newest last
    code: ExitCode
    judged: list[Run]  # those that the code is the worst of
    findings: list[Finding]
    omissions: list[Omission]
    checked: Run  # the conformance cases of all shards
    matrix: FeatureMatrix
    boards: list[Board]
    previous: Digest | None
    news: list[changes.News]
    rechecked: int  # cases and workloads that had been checked before
    compared: int  # speed-ups that had an earlier like
    incomparable: int  # those whose earlier ones all had other peers or workloads

    @property
    def page(self) -> str:
        words = "-".join(re.findall("[a-z0-9]+", self.machine.lower().replace("(r)", ""))[:4])
        tag = hashlib.sha256(self.machine.encode(errors="replace")).hexdigest()[:6]
        return f"machine-{words:.40}-{tag}.html"

    @property
    def partial(self) -> bool:
        return any(run.partial for run in self.runs)

    @cached_property
    def scope(self) -> VerdictScope:
        return VerdictScope.of(self.judged)

    @property
    def reasons(self) -> list[str]:
        def subject(name: str) -> str:
            return re.sub("^our ", "Our ", self.in_words([name]))

        return reasons(self.judged, subject)

    @property
    def is_known(self) -> bool:
        return self.digests[-1].identity.is_known

    @cached_property
    def impossible_times(self) -> list[Measurement]:
        return impossible_times(each for run in self.runs for each in run.measurements)

    @property
    def names(self) -> set[str]:
        """Every implementation that its page may mention."""
        past = {point.implementation for each in self.digests for point in each.points}
        return past | {each.implementation for run in self.runs for each in run.entrants}

    @cached_property
    def implementations(self) -> dict[str, glossary.Entry]:
        return glossary.implementations(each for run in self.runs for each in run.entrants)

    @cached_property
    def variants(self) -> set[str]:
        """The builds of the CPU kernel besides the default one, if that is there."""
        builds = {e.implementation for run in self.runs for e in run.entrants if e.is_build}
        return builds - {"native"} if "native" in builds else set()

    def in_words(self, names: Iterable[str], link: str = "and") -> str:
        """As in "our CPU kernel and PyTorch". Several variants are one item."""
        names = list(names)
        builds = [name for name in names if name in self.variants]
        builds = builds if len(builds) > 1 else []
        known = self.implementations
        words = [
            known[name].title if name in known else name for name in names if name not in builds
        ]
        together = f"{len(builds)} other builds of the CPU kernel ({', '.join(builds)})"
        return listed(words + [together] * bool(builds), link)

    @property
    def gates(self) -> list[Run]:
        """At the newest commit."""
        return [run for run in self.runs if run.gate and run.commit == self.runs[-1].commit]

    @cached_property
    def activation_errors(self) -> dict[str, float]:
        """Of the implementations that declare one: the largest behind any figure that is shown."""
        results = (*_cases(self.runs), *_workloads(self.runs))
        declared = {(each.activation_error, each.implementation) for each in results}
        return {name: error for error, name in sorted(declared) if error}

    @property
    def timed(self) -> list[Run]:
        return list({board.run.id: board.run for board in self.boards}.values())

    @cached_property
    def left_out_of_means(self) -> list[tuple[Board, str, str, str]]:
        """Each with the implementation whose mean it is, the workload's token and the reason."""
        return [
            (board, name, *each)
            for board in self.boards
            for name in (*board.compared, *board.builds)
            for each in left_out(board.ranking, name).items()
        ]

    @property
    def precisions(self) -> list[str]:
        return sorted({board.ranking.precision for board in self.boards}, key=precision_order)


@dataclass(frozen=True)
class SiteVerdict:
    """Of the machines at the newest commit, or else of the one that is asked about."""

    chapters: Sequence[Chapter]

    @classmethod
    def of(cls, shown: Sequence[Chapter]) -> Self:
        return cls([each for each in shown if not each.behind] or shown)

    @property
    def code(self) -> ExitCode:
        return worst(each.code for each in self.chapters)

    def __str__(self) -> str:
        return verdict(self.code, sum(len(each.impossible_times) for each in self.chapters))


def needed(digests: Sequence[Digest]) -> set[str]:
    """The runs that a chapter must have in full."""
    now, before = history.standpoint(digests), history.standpoint(history.earlier(digests))
    return {each.id for each in (*now.digests, *before.checked, *before.newest)}


def chapters(machines: Mapping[str, Sequence[Digest]], runs: Mapping[str, Run]) -> list[Chapter]:
    """Those at the newest commit come first."""
    newest = history.newest_commit(each for own in machines.values() for each in own)
    found = [
        _chapter(title, history.is_behind(own[-1], newest), own, runs)
        for title, own in machines.items()
    ]
    return sorted(found, key=lambda each: each.behind)


def _chapter(
    machine: str, behind: bool, digests: Sequence[Digest], runs: Mapping[str, Run]
) -> Chapter:
    def whole(chosen: Sequence[Digest]) -> list[Run]:
        return [runs[each.id] for each in chosen]

    earlier = history.earlier(digests)
    now, before = history.standpoint(digests), history.standpoint(earlier)
    newest, shown = whole(now.newest), whole(now.digests)
    cases = pooled(whole(now.checked) or newest)
    judged = whole(list({each.id: each for each in (*now.checked, *now.newest)}.values()))
    found = findings([cases, *(replace(run, conformance=()) for run in shown)], faults(judged))
    pairs = changes.comparable(earlier, now.newest)
    same_cases = changes.repeated(_cases(whole(before.checked)), _cases(newest))
    same_workloads = changes.repeated(_workloads(whole(before.newest)), _workloads(newest))
    last_checked = changes.since(before.checked[-1], earlier[-1]) if before.checked else ""
    news = [
        *(each for run in newest for each in changes.from_gate(run)),
        *changes.in_outcomes(same_cases, "case", last_checked),
        *changes.in_outcomes(same_workloads, "workload"),
        *(changes.in_speed(pairs, earlier[-1]) if pairs else ()),
        *changes.in_setup(whole(before.newest), newest),
    ]
    return Chapter(
        machine=machine,
        behind=behind,
        digests=digests,
        runs=shown,
        code=worst(run.exit_code for run in judged),
        judged=judged,
        findings=found,
        omissions=omissions(shown),
        checked=cases,
        matrix=matrix(cases, found),
        boards=[board for run in whole(now.timed) for board in boards(run)],
        previous=earlier[-1] if earlier else None,
        news=sorted(news, key=lambda each: each.tone),
        rechecked=len(same_cases) + len(same_workloads),
        compared=len(pairs),
        incomparable=changes.incomparable(earlier, now.newest),
    )


def _cases(runs: Sequence[Run]) -> list[CaseResult]:
    return [each for run in runs for each in run.conformance]


def _workloads(runs: Sequence[Run]) -> list[CaseResult]:
    return [each for run in runs for each in run.measurements]
