"""Results as plain text."""

import sys
import textwrap
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from rnnbench.conformance.outcomes import Outcome
from rnnbench.exit_codes import worst
from rnnbench.report import wording
from rnnbench.report.findings import Finding, findings, omissions, tallies
from rnnbench.results import Run
from rnnbench.timing.standings import League, Standing, leagues

_LOG_WIDTH = 400  # a log scrolls sideways; a terminal's own width is respected


def print_summary(runs: Sequence[Run]) -> None:
    for run in runs:
        _print_tallies(run)
        for league in leagues(run):
            _print_league(league)
    for finding in findings(runs):
        _print_finding(finding)
    if left_out := omissions(runs):
        print("\nNot run")
        print("\n".join(f"  {each.what}: {each.why}" for each in left_out))
    code = worst(run.exit_code for run in runs)
    print(f"\n{wording.VERDICTS[code]} (exit code {code})")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(Text(title), overflow="fold")
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=None if sys.stdout.isatty() else _LOG_WIDTH)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def _print_tallies(run: Run) -> None:
    if counted := tallies(run):
        seen = [each for each in Outcome if any(tally.outcomes[each] for tally in counted)]
        rows = [
            [tally.implementation, tally.precision, *(str(tally.outcomes[each]) for each in seen)]
            for tally in counted
        ]
        print()
        print_table(["conformance", "precision", *seen], rows)


def _print_league(league: League) -> None:
    names = league.implementations
    rows = [
        [row.workload.token, *(_cell(row.standings.get(name)) for name in names)]
        for row in league.rows
    ]
    if league.means:
        means = (league.means.get(name) for name in names)
        cells = [wording.ratio(mean.speedup) if mean else "-" for mean in means]
        rows.append(["geometric mean over the best peer", *cells])
    print()
    print_table([league.title, *names], rows)


def _cell(standing: Standing | None) -> str:
    if standing is None:
        return "-"
    if standing.seconds is None:
        return standing.measurement.outcome
    parts = [wording.duration(standing.seconds)]
    parts += [wording.ratio(standing.speedup)] if standing.speedup else []
    parts += [wording.megabytes(standing.peak_bytes)] if standing.peak_bytes else []
    return " ".join(parts)


def _print_finding(finding: Finding) -> None:
    example = finding.example
    label = "FAILED" if finding.decides else "Finding"
    print(f"\n{label}: {example.implementation}, {finding.kind} on {finding.extent}")
    where = ": ".join(filter(None, (example.token, example.message)))
    print(
        textwrap.indent("\n".join(filter(None, (example.diagnosis, where, finding.replay))), "  ")
    )
