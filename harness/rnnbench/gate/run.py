"""A whole run of the gate: check out, build, check, time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from rnnbench.conformance import CaseResult, Outcome
from rnnbench.gate import correctness, definitions, imports, scope, verdict
from rnnbench.gate.correctness import Findings, Suite
from rnnbench.gate.pair import Pair
from rnnbench.gate.race import race
from rnnbench.gate.request import Request
from rnnbench.gate.second_opinion import by_bases_cells, by_bases_suite, by_bases_timing
from rnnbench.gate.sides import Side, checked_out
from rnnbench.gate.statistics import Design
from rnnbench.gate.terms import Terms, settle
from rnnbench.problems.own_cases import hints_at
from rnnbench.repository import Repository
from rnnbench.results import Run, start_run
from rnnbench.results.outcomes import is_barely_tested
from rnnbench.results.records import Comparison, GateRecord, Loss, Regression, Verdict
from rnnbench.timing.checking import Table, check
from rnnbench.timing.plan import Effort, Runner, Task, record_of
from rnnbench.timing.scheduler import Round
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

_CUT_SHORT = "the run ended before everything was judged"


def run_gate(request: Request, keep: Callable[[list[Run]], None] = lambda _: None) -> list[Run]:
    """One run for each implementation. `keep` is given what is known so far, again and again."""
    repository = Repository.around(Path.cwd())
    commit = repository.commit(request.base)
    trailers = repository.trailers(verdict.TRAILER, since=commit)
    runs: list[Run] = []
    with checked_out(repository, commit, request.outputs) as (base, head):
        scope.require_present(request, head)
        try:
            terms = settle(request, base, head, trailers)
        except BuildError as error:
            records = (GateRecord(impl, commit, str(error)) for impl in request.impls)
            return [replace(_start(request), gate=each) for each in records]
        pair = Pair(repository, base, head, terms)
        judges = scope.changes_behind(imports.GATE, pair.changed, base, head)
        suite = judges and scope.changes_behind(imports.CONFORMANCE, pair.changed, base, head)
        known = scope.known_failure_changes(pair.changed, request.known_failures, head)
        flagged = (*judges, *known, *terms.changes)
        for impl in terms.governing.impls:
            if pair.is_succeeded(impl):
                continue
            record = GateRecord(impl, commit, suite_changes=flagged, notes=terms.notes)
            gating = _Gating(pair, terms, record, lambda run: keep([*runs, run]))
            runs.append(gating.run(bool(judges), bool({*judges} - {*suite})))
        keep(runs)
    return runs


class _Gating:
    """Of one implementation. What has been found stands, whatever goes wrong after it."""

    def __init__(
        self, pair: Pair, terms: Terms, record: GateRecord, keep: Callable[[Run], None]
    ) -> None:
        self._pair, self._terms, self._record, self._keep = pair, terms, record, keep
        self._impl, self._request = record.implementation, terms.governing
        self._run = _start(self._request)

    def run(self, suite_changed: bool, timing_changed: bool) -> Run:
        self._note()
        try:
            self._judge(suite_changed, timing_changed)
        except BuildError as error:
            self._note(message=str(error))
        return self._concluded(self._record)

    def _judge(self, suite_changed: bool, timing_changed: bool) -> None:
        pair, request = self._pair, self._request
        hurried = not request.always_time and not self._record.suite_changes
        if hurried and pair.has_only_unread_prose(self._impl):
            return self._note(unchanged=True)
        base, (after, *before) = pair.load(self._impl)
        at_base = (replace(each, implementation=_at_base(self._impl)) for each in before)
        self._run = replace(self._run, entrants=(replace(after, decides=True), *at_base))
        if base is None:
            return self._judge_alone()
        if (now := after.activation_error) > (was := before[0].activation_error):
            text = f"activation_error is {now:g}, and was {was:g}. That loosens every bound."
            self._add(Findings((Regression(Loss.APPROXIMATION, "activation_error", "", text),), ()))
        if base.former_name:
            self._add_note(f"Base has it as {base.former_name}, and was judged under that name.")
        changed = pair.cell_differences.changed
        flagged = (f"the definition of {spec}" for spec in changed)
        self._note(suite_changes=(*self._record.suite_changes, *flagged))
        for spec in pair.cell_differences.new:
            self._add_note(f"Base has no {spec}, so head must simply be right on that cell.")
        self._conform(base)
        for precision in request.precisions:
            if suite_changed:
                self._note(by_bases_suite(self._record, precision, request, base, pair.head))
            if changed:
                suite = self._as_base_defines(base, precision)
                with pair.watched():
                    self._note(by_bases_cells(self._record, suite, base, pair.head))
        self._time(base)
        if timing_changed and not self._record.unchanged:
            self._note(by_bases_timing(self._run, self._record, request, base, pair.head))

    def _conform(self, base: Side | None) -> None:
        request, head = self._request, self._pair.head
        for precision in request.precisions:
            suite = self._suite(precision)
            with self._pair.watched():
                if base:
                    results, findings = correctness.judge(suite, base, head)
                else:
                    findings = correctness.findings_alone(results := suite(head, None))
            self._run = replace(self._run, conformance=(*self._run.conformance, *results))
            self._add(findings)
            passed = any(each.outcome is Outcome.PASSED for each in results)
            if not passed and precision in self._terms.asked.precisions:
                self._note(message=f"head passed no case in {precision}")
            elif is_barely_tested(results):
                self._note(barely_tested=(*self._record.barely_tested, precision))

    def _suite(self, precision: Precision) -> Suite:
        """Base is held to its own definitions, or it would fail all that head fails."""
        request, differences = self._request, self._pair.cell_differences
        names = ("seed", "max_size", "timeout", "known_failures", "cells")
        options = {name: getattr(request, name) for name in names} | {"precision": precision}
        workloads = request.programme.workloads
        options["hints"] = hints_at((each.shape, each.steps, each.batch) for each in workloads)
        cases = request.cases()

        def run(side: Side, tokens: Sequence[str] | None) -> list[CaseResult]:
            if side is self._pair.head:
                return correctness.present_suite(self._impl, cases, **options)(side, tokens)
            shared = [each for each in cases if each.named_cell.spec not in differences]
            results = correctness.present_suite(self._impl, shared, **options)(side, tokens)
            if differences.changed:
                results += self._as_base_defines(side, precision)(side, tokens)
            return results

        return run

    def _as_base_defines(self, base: Side, precision: Precision) -> Suite:
        options = {name: getattr(self._request, name) for name in ("seed", "max_size", "timeout")}
        changed = self._pair.cell_differences.changed
        return definitions.suite_as_base_defines(
            changed, self._impl, base, precision=precision, **options
        )

    def _judge_alone(self) -> None:
        """Base's settings were not written for this implementation, so head's hold."""
        self._request = self._terms.asked
        self._note(first=True)
        if text := self._terms.acceptance_of_impl:
            self._add_note(f"Accepted: {text}")
        self._conform(None)
        (runner,), table = self._checked([self._pair.head])
        passed = [task for (task, _), each in table.items() if each.outcome is Outcome.PASSED]
        list(Round([runner], table, self._effort, Random()).run(passed))  # it judges outputs too
        self._measured(table)
        self._add(correctness.findings_alone(table.values()))

    def _time(self, base_side: Side) -> None:
        request, earlier = self._request, self._record
        (base, head), table = self._checked([base_side, self._pair.head])
        tasks = [task for task, runner in table if runner == head]

        def is_redefined(task: Task) -> bool:
            return task.workload.cell_spec in self._pair.cell_differences

        def at_base(task: Task) -> CaseResult:
            result = table[task, base]
            is_unfair = is_redefined(task) and result.outcome.is_failure
            return correctness.never_run(result) if is_unfair else result

        def look(comparisons: Sequence[Comparison] = ()) -> Findings:
            """Timing judges outputs too, so a workload that passed its check may fail by now."""
            findings = correctness.findings_in((at_base(e), table[e, head]) for e in tasks)
            self._measured(table, base)
            self._record = replace(earlier, comparisons=self._with_news(comparisons))
            self._add(findings)
            return findings

        look()
        self._pair.require_compiled_apart()
        if not request.always_time and self._pair.runs_the_same():
            return self._note(unchanged=True)
        design = Design(len(tasks) * len(request.impls), request.error_rate, request.floor)
        comparisons = race(base, head, table, self._effort, design, request.budget, look)
        if look(comparisons).regressions or any(each.change for each in comparisons):
            return None
        if any(is_redefined(e) and table[e, head].outcome is Outcome.PASSED for e in tasks):
            self._add_note("Base computes other cells than head, so no times were compared.")
        else:
            nothing = "no workload could be timed on both sides; name some that can with --shape"
            self._note(message=earlier.message or nothing)

    def _checked(self, sides: Sequence[Side]) -> tuple[list[Runner], Table]:
        """The checks are watched. The runners to time are not, since logging takes time."""
        request = self._request
        threads = request.threads if self._run.entrants[0].device == "cpu" else None
        workloads = request.programme.workloads
        tasks = [Task(each, precision) for precision in request.precisions for each in workloads]
        runners = {
            Runner(side.contestant(self._impl), threads): Runner(
                side.contestant(self._impl, logged=False), threads
            )
            for side in sides
        }
        *base, _ = runners  # a workload that it was not tried on would pass without a comparison
        with self._pair.watched():
            table = check(list(runners), tasks, self._effort, indispensable=base)
        for task, runner in list(table):
            table[task, runners[runner]] = table.pop((task, runner))
        return list(runners.values()), table

    @property
    def _effort(self) -> Effort:
        request = self._request
        return Effort(1, 0, request.timeout, request.threads, request.seed)  # the fewest turns

    def _measured(self, table: Table, base: Runner | None = None) -> None:
        programme = self._request.programme
        self._run = replace(
            self._run,
            workloads=tuple(record_of(each, self._request.seed) for each in programme.workloads),
            measurements=tuple(
                replace(each, implementation=_at_base(self._impl)) if runner == base else each
                for (_, runner), each in table.items()
            ),
            omissions=programme.omissions,
        )

    def _with_news(self, comparisons: Sequence[Comparison]) -> tuple[Comparison, ...]:
        """A workload that base did not list is new, unless it is bad news all the same."""
        workloads = self._request.programme.workloads
        new = {each.token for each in workloads if each.suite != "model"}
        new -= {each.token for each in self._terms.by_base.programme.workloads}
        return tuple(
            replace(each, verdict=Verdict.NEW)
            if each.token in new and each.verdict in (Verdict.SAME, Verdict.FASTER)
            else each
            for each in comparisons
        )

    def _add(self, findings: Findings) -> None:
        self._note(
            regressions=(*self._record.regressions, *findings.regressions),
            old_failures=(*self._record.old_failures, *findings.old_failures),
        )

    def _add_note(self, note: str) -> None:
        self._note(notes=(*self._record.notes, note))

    def _note(self, record: GateRecord | None = None, **changes: Any) -> None:
        self._record = replace(record or self._record, **changes)
        so_far = replace(self._record, message=self._record.message or _CUT_SHORT)
        self._keep(replace(self._concluded(so_far), partial=True))

    def _concluded(self, record: GateRecord) -> Run:
        terms = self._terms
        spent = (*terms.spent, terms.acceptance_of_impl * record.first)
        record = verdict.with_acceptances(record, terms.acceptances, spent)
        return replace(self._run, gate=record, exit_code=verdict.exit_code(record))


def _start(request: Request) -> Run:
    numbers = ("seed", "threads", "floor", "error_rate", "budget")
    return start_run("gate", request.machine, **{name: getattr(request, name) for name in numbers})


def _at_base(impl: str) -> str:
    return f"{impl}@base"
