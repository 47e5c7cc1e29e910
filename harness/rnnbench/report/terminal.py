"""Results as plain text."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rnnbench import wording
from rnnbench.exit_codes import ExitCode, worst
from rnnbench.report.answer import answers
from rnnbench.report.chapter import Chapter, SiteVerdict
from rnnbench.report.findings import Finding, findings, omissions, over_limit, tallies
from rnnbench.report.speed import Board, boards, flags, record
from rnnbench.report.summary import VerdictScope, reasons
from rnnbench.results import Run
from rnnbench.results.doubts import impossible_times
from rnnbench.results.outcomes import Outcome
from rnnbench.results.standings import Mean, Row, thread_ceilings
from rnnbench.results.statistics import typical
from rnnbench.text import inert, one_line

_LOG_WIDTH = 400  # a log scrolls sideways; a terminal's own width is respected
_KEY = """
Each entry is the time of one call, its speed-up over the fastest peer if one ran, and
how near it comes to the machine's limit. A mean has its 95% confidence interval."""


def print_results(runs: Sequence[Run]) -> None:
    for run in runs:
        _print_tallies(run)
        _print_rankings(run)
    for finding in findings(runs):
        _print_finding(finding)
    if impossible := impossible_times(each for run in runs for each in run.measurements):
        print("\nFaster than the machine's limit allows, and so counted in no mean")
        print(inert("\n".join(f"  {e.implementation} {over_limit(e)}" for e in impossible)))
    if left_out := omissions(runs):
        print("\nNot run")
        print(inert("\n".join(f"  {each.what}: {each.why}" for each in left_out)))


def print_verdict(runs: Sequence[Run], exit_code: ExitCode) -> None:
    """`exit_code` is worse than that of the runs if their results could not be written."""
    code = worst(run.exit_code for run in runs)
    if any(run.partial for run in runs):
        print(f"\n{wording.interrupted(code)}")
        return
    impossible = sum(len(impossible_times(run.measurements)) for run in runs)
    scope, said = VerdictScope.of(runs), reasons(runs)
    if scope.covered and len(scope.covered + scope.others) > 1:
        said.append(f"The verdict covers {wording.listed(scope.covered)}.")
    print("".join(f"\n{one_line(each)}" for each in said), end="")
    lost = "; not everything could be written" * (exit_code != code)
    print(f"\n{wording.verdict(code, impossible)}{lost} (exit code {exit_code})")


def print_answers(run: Run) -> None:
    for each in answers(run):
        print(f"\n{one_line(each)}")


def verdict_lines(chapters: Sequence[Chapter]) -> Iterator[str]:
    """What the first screen of their site says."""
    verdict = SiteVerdict.of(chapters)
    yield str(verdict) + " (partial)" * any(each.partial for each in verdict.chapters)
    for each in chapters if len(chapters) > 1 else ():
        when = ", last seen at an older commit" * each.behind
        yield f"  {each.machine}: {SiteVerdict([each])}{when}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(color_system=None, width=None if sys.stdout.isatty() else _LOG_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print(inert("\n".join(line.rstrip() for line in captured.get().splitlines())))


def _print_tallies(run: Run) -> None:
    if counted := tallies(run):
        seen = [each for each in Outcome if any(tally.outcomes[each] for tally in counted)]
        rows = [
            [tally.implementation, tally.precision, *(str(tally.outcomes[each]) for each in seen)]
            for tally in counted
        ]
        print()
        print_table(["conformance", "precision", *seen], rows)


def _print_rankings(run: Run) -> None:
    ceilings = thread_ceilings(run)
    found = boards(run)
    for board in found:
        several = len(ceilings) > 1 and board.ranking.device == "cpu"
        _print_board(board, ceilings[0] if several else None)
    for threads in ceilings[1:]:
        for board in boards(run, threads):
            _print_board(board, threads)
    if found:
        print(_KEY)
    if any(each.limit_seconds for each in run.measurements):
        _print_limits(run)


def _print_board(board: Board, threads: int | None) -> None:
    ranking = board.ranking
    names = ranking.implementations
    rows = [[row.workload.token, *(_cell(row, name) for name in names)] for row in ranking.rows]
    if ranking.means:
        means = (ranking.means.get(name) for name in names)
        rows.append(["mean speed-up over the fastest peer", *map(_mean_cell, means)])
        rivals = (None if name in ranking.peers else ranking.means.get(name) for name in names)
        rows.append(["", *(", ".join(record(each).values()) if each else "" for each in rivals)])
    if board.fairest is not board:
        means = (board.fairest.ranking.means.get(name) for name in names)
        rows.append(["if peers may use float32 instead", *map(_mean_cell, means)])
    title = f"{ranking.title}, {wording.plural(threads, 'thread')}" if threads else ranking.title
    print()
    print_table([title, *names], rows)


def _cell(row: Row, name: str) -> str:
    if (standing := row.standings.get(name)) is None:
        return "-"
    result = standing.measurement
    if not result.samples:
        return "not timed" if result.outcome is Outcome.PASSED else result.outcome
    parts = [wording.duration(typical(result.samples))]
    parts += [wording.ratio(standing.speedup)] if standing.speedup else []
    parts += [wording.percent(standing.share)] if standing.share else []
    parts += [wording.megabytes(standing.peak_bytes)] if standing.peak_bytes else []
    if steps := result.percentiles:
        parts.append(
            f"(median {wording.duration(steps.median)}, p99 {wording.duration(steps.p99)})"
        )
    parts += [f"({standing.of_full:.2f} of full)"] if standing.of_full else []
    parts += ["(padded)"] if standing.padded else []
    if result.precision not in ("float64", "float32") and result.error is not None:
        parts.append(f"(error {result.error:.1e})")
    return " ".join([*parts, *(f"({flag})" for flag in flags(result, standing))])


def _mean_cell(mean: Mean | None) -> str:
    if mean is None:
        return "-"
    span = mean.interval
    bounds = f" ({wording.factor(span.low)} to {wording.factor(span.high)})" if span else ""
    return wording.ratio(mean.speedup) + bounds + f" ({mean.noisy} noisy)" * bool(mean.noisy)


def _print_limits(run: Run) -> None:
    counts = sorted({each.threads for each in run.limits})
    rates: dict[str, dict[int, str]] = defaultdict(dict)
    for each in run.limits:
        arithmetic = not each.is_bandwidth
        name = f"{each.name}, {each.vector_bits} bits" if arithmetic else f"reading {each.name}"
        rates[name][each.threads] = wording.count(each.per_second, "op/s" if arithmetic else "B/s")
    rows = [[name, *(own.get(each, "-") for each in counts)] for name, own in rates.items()]
    print()
    print_table(["machine's limit", *(wording.plural(each, "thread") for each in counts)], rows)


def _print_finding(finding: Finding) -> None:
    example = finding.example
    label = "FAILED" if finding.decides else "Finding"
    who = example.implementation + f" in {example.precision}" * (example.precision != "float32")
    print(inert(f"\n{label}: {who}, {finding.kind} on {finding.extent}"))
    where = ": ".join(filter(None, (example.token, example.message)))
    lines = "\n".join(filter(None, (example.diagnosis, where, finding.replay)))
    print(textwrap.indent(inert(lines), "  "))
