"""A whole run of the gate: check out, build, check, time."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rnnbench.conformance import Outcome
from rnnbench.gate import correctness, scope, verdict
from rnnbench.gate.correctness import Findings
from rnnbench.gate.race import race
from rnnbench.gate.sides import Side, checked_out, examine_sides, run_builds
from rnnbench.gate.statistics import Design
from rnnbench.repository import Repository
from rnnbench.results import Run, start_run
from rnnbench.results.records import GateRecord, Loss, Regression, Verdict
from rnnbench.timing.benchmark import Programme
from rnnbench.timing.checking import check
from rnnbench.timing.plan import Effort, Heat, Lane
from rnnops import BuildError, Precision

# Each cell, a stream, a lone chain, batches, both directions, weights that outgrow a cache, and
# training. Calls are short, since many pairs of processes tell more than long samples do.
WORKLOADS = (
    "lstm-t1-n1-i64-h64",  # the cost of a call; at twice the size, processes differ by 8%
    "gru-t1-n1-i256-h256-l2",
    "gru-t1000-n1-i24-h24",
    "lstm-t100-n1-i64-h64",
    "gru-t100-n1-i64-h128-bi",
    "lstm-t150-n1-i256-h256",
    "lstm-t25-n4-i512-h512",
    "lstm-t40-n16-i288-h48-l2-bi",
    "gru-t50-n32-i128-h128",
    "lstm-t35-n20-i200-h200-l2-train",
    "gru-t200-n8-i40-h64-l2-bi-train",
    "tanh-t50-n16-i256-h256-train",
)


@dataclass(frozen=True)
class Request:
    base: str
    impls: Sequence[str]
    programme: Programme
    precisions: Sequence[Precision] = ("float32",)
    build: str = ""
    sources: Sequence[str] = ()
    known_failures: Path | None = None
    max_size: int | None = None
    accept: Sequence[str] = ()
    always_time: bool = False
    floor: float = 0.02
    error_rate: float = 0.01
    budget: float = 120.0
    threads: int = 1
    timeout: float = Effort.timeout
    seed: int = Effort.seed
    from_settings: Collection[str] = ()  # the options that head's pyproject.toml gave
    outputs: Collection[Path] = ()  # files that are no part of head


def run_gate(request: Request) -> list[Run]:
    """One run for each implementation."""
    repository = Repository.around(Path.cwd())
    commit = repository.commit(request.base)
    acceptances = [*request.accept, *repository.trailers(verdict.TRAILER, since=commit)]
    with checked_out(repository, commit, request.outputs) as (base, head):
        gate = _Gate(request, base, head)
        runs = []
        for impl in request.impls:
            run, record = gate.judge(GateRecord(impl, commit))
            record = verdict.with_acceptances(record, acceptances)
            runs.append(replace(run, gate=record, exit_code=verdict.exit_code(record)))
        return runs


class _Gate:
    def __init__(self, request: Request, base: Side, head: Side) -> None:
        self._request, self._base, self._head = request, base, head
        changed = scope.changed_files(base, head)
        self._touched = {
            impl: scope.touches(changed, impl, request.sources, head) for impl in request.impls
        }
        self._suite_changes = scope.suite_changes(changed, request.known_failures, base, head)
        self._built: set[Side] = set()

    def judge(self, record: GateRecord) -> tuple[Run, GateRecord]:
        request, impl = self._request, record.implementation
        numbers = ("seed", "threads", "floor", "error_rate", "budget")
        run = start_run("gate", **{name: getattr(request, name) for name in numbers})
        timed = request.always_time or self._touched[impl]
        record = replace(record, unchanged=not timed, suite_changes=tuple(self._suite_changes))
        try:
            if not timed and not record.suite_changes:
                # Or a misspelt name would pass, until the day that the kernel changes.
                self._build(self._head)
                examine_sides(impl, [self._head], build=False)
                return run, record
            self._build(self._head, self._base)
            after, before = examine_sides(impl, [self._head, self._base])
            entrants = (
                replace(after, decides=True),
                replace(before, implementation=_at_base(impl)),
            )
            run, record = self._check(replace(run, entrants=entrants), record)
            if timed:
                run, record = self._time(run, record)
        except BuildError as error:
            record = replace(record, message=str(error))
        return run, record

    def _build(self, *sides: Side) -> None:
        """A change of the command is a change of the kernel, so each side is built by its own."""
        own, usual = "build" in self._request.from_settings, self._request.build
        waiting = [side for side in sides if side not in self._built]
        run_builds({side: str((own and side.setting("build")) or usual) for side in waiting})
        self._built.update(waiting)

    def _check(self, run: Run, record: GateRecord) -> tuple[Run, GateRecord]:
        request, impl = self._request, record.implementation
        for precision in request.precisions:
            options = {name: getattr(request, name) for name in ("seed", "max_size", "timeout")}
            options["precision"] = precision
            suite = correctness.present_suite(
                impl, known_failures=request.known_failures, **options
            )
            results, findings = correctness.judge(suite, self._base, self._head)
            run = replace(run, conformance=(*run.conformance, *results))
            record = _with_findings(record, findings)
            if not any(each.outcome is Outcome.PASSED for each in results):
                record = replace(record, message=f"head passed no case in {precision}")
            if scope.matching(record.suite_changes, scope.SUITE):
                suite = correctness.suite_of(self._base, impl, **options)
                record = self._by_bases_suite(suite, precision, record)
        return run, record

    def _by_bases_suite(
        self, suite: correctness.Suite, precision: str, record: GateRecord
    ) -> GateRecord:
        try:
            results, findings = correctness.judge(suite, self._base, self._head)
            if not any(each.outcome is Outcome.PASSED for each in results):
                raise BuildError("head passed none of its cases")
        except BuildError as error:
            found = [Regression(Loss.SUITE, "", precision, f"base's suite cannot run: {error}")]
        else:
            seen = {each.token for each in record.regressions if each.precision == precision}
            unseen = (each for each in findings.regressions if each.token not in seen)
            found = [replace(each, loss=Loss.SUITE) for each in unseen]
            note = f"Head also ran the {len(results)} cases of base's suite in {precision}."
            record = replace(record, notes=(*record.notes, note))
        return replace(record, regressions=(*record.regressions, *found))

    def _time(self, run: Run, record: GateRecord) -> tuple[Run, GateRecord]:
        request, impl = self._request, record.implementation
        workloads = request.programme.workloads
        threads = request.threads if run.entrants[0].device == "cpu" else None
        base, head = (Lane(side.contestant(impl), threads) for side in (self._base, self._head))
        heats = [Heat(each, precision) for precision in request.precisions for each in workloads]
        effort = Effort(1, 0, request.timeout, request.threads, request.seed)  # the fewest turns
        table = check([base, head], heats, effort)
        design = Design(len(heats) * len(request.impls), request.error_rate, request.floor)
        comparisons = race(base, head, table, effort, design, request.budget)

        pairs = ((table[heat, base], table[heat, head]) for heat in heats)
        findings = correctness.findings_in(pairs)
        record = _with_findings(record, findings)
        record = self._with_list_changes(replace(record, comparisons=tuple(comparisons)))
        if not findings.regressions and not any(each.change for each in comparisons):
            nothing = "no workload could be timed on both sides; name some that can with --shape"
            record = replace(record, message=record.message or nothing)
        return replace(
            run,
            workloads=tuple(each.record(request.seed) for each in workloads),
            measurements=tuple(
                replace(each, implementation=_at_base(impl)) if lane == base else each
                for (_, lane), each in table.items()
            ),
            omissions=request.programme.omissions,
        ), record

    def _with_list_changes(self, record: GateRecord) -> GateRecord:
        """A workload that base did not list is new, unless it is bad news all the same."""
        workloads = self._request.programme.workloads
        tokens = {each.token for each in workloads if each.suite != "model"}
        new, dropped = scope.missing_from_table(self._base, workloads), []
        if {"suite", "shape"} & {*self._request.from_settings}:
            listed = scope.listed_by(self._base, self._request.seed) or sorted(tokens)
            new |= tokens - {*listed}
            dropped = [
                f"Base timed {each}, and head does not." for each in listed if each not in tokens
            ]
        comparisons = tuple(
            replace(each, verdict=Verdict.NEW)
            if each.token in new and each.verdict in (Verdict.SAME, Verdict.FASTER)
            else each
            for each in record.comparisons
        )
        return replace(record, comparisons=comparisons, notes=(*record.notes, *dropped))


def _at_base(impl: str) -> str:
    return f"{impl}@base"


def _with_findings(record: GateRecord, findings: Findings) -> GateRecord:
    return replace(
        record,
        regressions=(*record.regressions, *findings.regressions),
        old_failures=(*record.old_failures, *findings.old_failures),
    )
