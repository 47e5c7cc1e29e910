"""The site's data as CSV, in seconds and bytes."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence

from rnnbench.conformance.summary import replay_command
from rnnbench.report.chapter import Chapter
from rnnbench.report.history import Digest
from rnnbench.report.speed import flags
from rnnbench.results import Run, standings
from rnnbench.results.standings import rankings, share_of_limit, thread_ceilings
from rnnbench.results.statistics import typical
from rnnbench.text import without_controls

FIRST_COLUMNS = "run,started,machine,commit,partial,"
_COLUMNS = {
    "timings.csv": "suite,workload,implementation,precision,threads,outcome,seconds,step_median,"
    "step_p99,best_peer,speedup,speedup_low,speedup_high,share_of_limit,error,peak_bytes,message,"
    "doubts,activation_error",
    "conformance.csv": "case,implementation,precision,features,outcome,margin,error,known,"
    "diagnosis,message,replay,activation_error",
    "history.csv": "subject,command,exit_code,cases,failures,suite,precision,device,threads,"
    "implementation,basis,seconds,speedup,speedup_low,speedup_high,noisy_workloads",
}
NAMES = tuple(_COLUMNS)

Row = tuple[object, ...]


def tables(chapters: Sequence[Chapter]) -> dict[str, str]:
    digests = [each for chapter in chapters for each in chapter.digests]
    first = {
        e.id: _first_cells(e, chapter.machine) for chapter in chapters for e in chapter.digests
    }
    runs = [run for chapter in chapters for run in chapter.runs]
    rows = (
        ((*first[run.id], *row) for run in runs for row in _timings(run)),
        ((*first[run.id], *row) for run in runs for row in _cases(run)),
        ((*first[each.id], *row) for each in digests for row in _history(each)),
    )
    return {name: _csv(_COLUMNS[name], own) for name, own in zip(NAMES, rows, strict=True)}


def _first_cells(run: Digest, machine: str) -> Row:
    commit = run.commit and run.commit.id + "-dirty" * run.commit.dirty
    return run.id, run.started, machine, commit, run.partial


def _peer_of(row: standings.Row, standing: standings.Standing) -> str | None:
    """With its precision, if that is another."""
    own = standing.measurement.precision
    theirs = row.standings[row.best_peer].measurement.precision if row.best_peer else own
    return row.best_peer if theirs == own else f"{row.best_peer} in {theirs}"


def _timings(run: Run) -> Iterator[Row]:
    """A speed-up is over the best peer with no more threads, or with any number on a GPU."""
    ranked = {
        id(standing.measurement): (_peer_of(row, standing), standing)
        for ceiling in (*reversed(thread_ceilings(run)[1:]), None)
        for ranking in rankings(run, ceiling)
        for row in ranking.rows
        for standing in row.standings.values()
    }
    suites = {each.token: each.suite for each in run.workloads}
    for each in run.measurements:
        steps = each.percentiles
        peer, standing = ranked.get(id(each), (None, None))
        bounds = (standing and standing.interval) or (None, None)
        yield (
            *(suites[each.token], each.token, each.implementation, each.precision, each.threads),
            *(each.outcome, typical(each.samples) if each.samples else None),
            *(
                steps and steps.median,
                steps and steps.p99,
                peer,
                standing and standing.speedup,
                *bounds,
            ),
            *(share_of_limit(each), each.error, each.peak_bytes, each.message),
            "; ".join(flags(each, standing)),
            each.activation_error or None,
        )


def _cases(run: Run) -> Iterator[Row]:
    for each in run.conformance:
        yield (
            *(each.token, each.implementation, each.precision, " ".join(each.features)),
            *(each.outcome, each.margin, each.error, each.known, each.diagnosis, each.message),
            replay_command(each) if each.token and each.outcome.is_failure else "",
            each.activation_error or None,
        )


def _history(run: Digest) -> Iterator[Row]:
    facts = (run.commit and run.commit.subject, run.command, int(run.exit_code))
    points = [
        (
            *p.course,
            p.implementation,
            p.basis.key,
            p.seconds,
            p.speedup,
            *(p.interval or ["", ""]),
            p.noisy,
        )
        for p in run.points
    ]
    for point in points or [(None,) * 11]:
        yield *facts, run.cases, run.failures, *point


def _csv(columns: str, rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow((FIRST_COLUMNS + columns).split(","))
    writer.writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    """A spreadsheet would run text that starts as a formula does, but not after an apostrophe."""
    if isinstance(value, str):
        formula = value.lstrip().startswith(("=", "+", "-", "@"))
        return "'" * formula + without_controls(value)
    return f"{value:.6g}" if isinstance(value, float) else value
