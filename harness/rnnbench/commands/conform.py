"""`rnnbench conform`: the conformance suite."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated, cast

import typer

from rnnbench import results as results_file
from rnnbench.commands import options
from rnnbench.conformance import Case, CaseResult, Outcome, Shard
from rnnbench.conformance.export import save_case
from rnnbench.conformance.in_worker import TIMEOUT
from rnnbench.conformance.known import read_known_failures
from rnnbench.conformance.suite import run_suites
from rnnbench.conformance.summary import example_of, findings, junit_xml, text_summary
from rnnbench.exit_codes import ExitCode, worst
from rnnbench.files import OutputFiles, require_writable, write_atomically
from rnnbench.interrupts import always_concluded
from rnnbench.problems.cells import NamedCell, named_cells
from rnnbench.roster import Roster, make_roster
from rnnbench.text import inert, one_line
from rnnbench.wording import interrupted
from rnnops import InputError, Precision

_LONGEST = 7 * 24 * 3600


def conform(
    impl: options.Impls = None,
    cell: options.Cells = None,
    precision: options.Precisions = None,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN", help="Run this case, not the default set. May be repeated."),
    ] = None,
    seed: options.Seed = 0,
    budget: Annotated[
        float,
        typer.Option(min=0, max=_LONGEST, metavar="SECONDS", help="Then run random cases so long."),
    ] = 0.0,
    shard: Annotated[str, typer.Option(metavar="K/N", help="Run one of N parts.")] = "1/1",
    max_size: Annotated[
        int | None, typer.Option(min=0, help="Leave out cases with more multiply-adds.")
    ] = None,
    known_failures: Annotated[
        Path | None, typer.Option(exists=True, help="A file, or a folder of IMPL.txt files.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Count another convention as wrong.")
    ] = False,
    diagnose: Annotated[bool, typer.Option(help="Shrink failures and name their causes.")] = True,
    timeout: options.Timeout = TIMEOUT,
    machine: options.MachineName = "",
    json: Annotated[Path | None, typer.Option(help="Write a results file here.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write JUnit XML here.")] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            metavar="FOLDER",
            help="Save each shrunk failure, or each --case, as arrays and an ONNX model.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every case.")] = False,
) -> None:
    """Check implementations against the float64 reference, and say what is wrong."""
    precisions = options.checked_precisions(precision)
    part = Shard.parse(shard)
    cells = named_cells(cell or ())
    named = list(dict.fromkeys(Case.parse(token, cells) for token in case or ()))
    if math.isnan(budget):
        raise InputError("--budget is nan; expected a number of seconds")
    for path in filter(None, (json, junit, save and save / "case.npz")):
        require_writable(path)
    for spec in impl or () if known_failures else ():
        read_known_failures(cast(Path, known_failures), spec, cells)  # refuse it before any build

    run = results_file.start_run("conform", machine, seed=seed, budget=budget)
    roster = make_roster(impl or ())
    results: list[CaseResult] = []
    outputs = OutputFiles()

    def keep(so_far: list[CaseResult]) -> None:
        results[:] = so_far

    def conclude(partial: bool) -> None:
        if partial and not results:
            return  # an earlier run's files stay as they are
        code = worst([roster.exit_code(results), *[ExitCode.BROKEN] * partial])
        with outputs.attempt():
            typer.echo(text_summary(results, verbose) or "no case ran")
            for entrant in (each for each in roster.entrants if each.absence):
                typer.echo(inert(f"{entrant.implementation} did not run: {entrant.absence}"))
        if json:
            judged = replace(run, entrants=roster.entrants, conformance=tuple(results))
            with outputs.attempt():
                results_file.save(json, [replace(judged, exit_code=code, partial=partial)])
        if junit:
            cases = [*results, *_missing(roster, precisions[0])]
            with outputs.attempt():
                write_atomically(junit, junit_xml(cases, roster.deciding, partial))
        if save:
            with outputs.attempt():
                _save(results, bool(named), save, cells)
        with outputs.attempt():
            lost = "; not everything could be written" * outputs.failed
            typer.echo(interrupted(code) if partial else f"verdict: {code.name.lower()}{lost}")

    with always_concluded(conclude):
        run_suites(
            roster.contestants,
            precisions,
            keep,
            seed=seed,
            budget=budget,
            shard=part,
            cases=named or None,
            cells=cells,
            max_size=max_size,
            known_failures=known_failures,
            strict=strict,
            diagnose=diagnose,
            timeout=timeout,
        )
    raise typer.Exit(outputs.exit_code(roster.exit_code(results)))


def _missing(roster: Roster, precision: Precision) -> list[CaseResult]:
    return [
        CaseResult(
            each.implementation, precision, "", (), Outcome.UNAVAILABLE, message=each.absence
        )
        for each in roster.entrants
        if each.absence and each.decides
    ]


def _save(
    results: list[CaseResult], everything: bool, folder: Path, cells: list[NamedCell]
) -> None:
    chosen = {each.token: each for each in results if everything and each.token}
    for group in findings(results):
        example = example_of(group)
        if example.token:
            chosen[example.shrunk or example.token] = example
    for token, result in chosen.items():
        for path in save_case(Case.parse(token, cells), cast(Precision, result.precision), folder):
            typer.echo(one_line(f"saved {path}"))
