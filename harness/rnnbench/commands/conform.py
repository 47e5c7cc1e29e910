"""`rnnbench conform`: the conformance suite."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, cast

import typer

from rnnbench import results as results_file
from rnnbench.commands import models, options
from rnnbench.conformance import Case, CaseResult, Outcome, Shard
from rnnbench.conformance.export import save_case
from rnnbench.conformance.grouping import example_of, findings
from rnnbench.conformance.in_worker import TIMEOUT
from rnnbench.conformance.junit import junit_xml
from rnnbench.conformance.known import read_known_failures
from rnnbench.conformance.suite import run_suites
from rnnbench.conformance.summary import text_summary
from rnnbench.exit_codes import ExitCode, worst
from rnnbench.files import OutputFiles, require_writable, write_atomically
from rnnbench.interrupts import always_concluded
from rnnbench.problems.cells import named_cells
from rnnbench.problems.models import read_models
from rnnbench.problems.own_cases import cases_of_layers, cases_of_shapes, parse_case, variations
from rnnbench.report.terminal import print_verdict
from rnnbench.roster import Roster, make_roster
from rnnbench.text import inert, one_line
from rnnops import Precision

_LONGEST = 7 * 24 * 3600


def conform(
    context: typer.Context,
    impl: options.Impls = None,
    cell: options.Cells = None,
    precision: options.Precisions = None,
    case: Annotated[
        list[str] | None,
        typer.Option(metavar="TOKEN", help="Run this case, not the default set; repeatable."),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TOKEN",
            help="Run cases at and around these sizes, such as gru-t50-n1-i40-h64, not the "
            "default set; repeatable.",
        ),
    ] = None,
    model: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE",
            help="Run cases with the weights and around the sizes of each recurrent layer of "
            "this file, not the default set; repeatable.",
        ),
    ] = None,
    steps: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Also check a --model at N steps; repeatable."),
    ] = None,
    batch: Annotated[
        list[int] | None,
        typer.Option(min=1, metavar="N", help="Also check a --model at a batch of N; repeatable."),
    ] = None,
    weights: models.Weights = None,
    dialect: models.Dialect = None,
    nonlinearity: models.Nonlinearity = None,
    direction: models.Direction = None,
    seed: options.Seed = 0,
    budget: Annotated[
        float,
        typer.Option(
            min=0,
            max=_LONGEST,
            callback=options.finite,
            metavar="SECONDS",
            help="After the fixed cases, run random ones for this long.",
        ),
    ] = 0.0,
    shard: Annotated[
        str, typer.Option(metavar="K/N", help="Run only part K of N, for CI jobs side by side.")
    ] = "1/1",
    max_size: options.MaxSize = None,
    known_failures: options.KnownFailures = None,
    strict: Annotated[
        bool,
        typer.Option(
            "--strict", help="Where runtimes disagree, count all but our convention as wrong."
        ),
    ] = False,
    diagnose: Annotated[bool, typer.Option(help="Shrink failures and name their causes.")] = True,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", help="Stop at the first failure that is not a known one.")
    ] = False,
    timeout: options.Timeout = TIMEOUT,
    machine: options.MachineName = "",
    json: Annotated[
        Path | None,
        typer.Option("--out", "--json", metavar="FILE", help="Write a results file here."),
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write JUnit XML here.")
    ] = None,
    save: Annotated[
        Path | None,
        typer.Option(
            file_okay=False,
            metavar="DIR",
            help="Save each shrunk failure, or each --case, as arrays and an ONNX model.",
        ),
    ] = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every case.")] = False,
) -> None:
    """Check implementations against the float64 reference, and say what is wrong."""
    precisions = options.checked_precisions(precision)
    part = Shard.parse(shard)
    cells = named_cells(cell or ())
    found = read_models(model or (), models.options_among(context.params))
    parse = partial(parse_case, cells=cells, layers=found.layers)
    named = list(dict.fromkeys(map(parse, case or ())))
    own = [] if named else cases_of_layers(found.layers, seed, True, steps or (), batch or ())
    own += [] if named else cases_of_shapes(shape or (), seed, cells)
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

    def conclude(cut_short: bool) -> None:
        if cut_short and not results:
            return  # an earlier run's files stay as they are
        code = worst([roster.exit_code(results), *[ExitCode.BROKEN] * cut_short])
        stopped = fail_fast and any(
            each.exit_code and not each.stale and each.implementation in roster.deciding
            for each in results
        )
        with outputs.attempt():
            typer.echo(text_summary(results, verbose).rstrip() or "no case ran")
            for entrant in (each for each in roster.entrants if each.absence):
                typer.echo(inert(f"{entrant.implementation} did not run: {entrant.absence}"))
            for layer, why in found.omissions.items():
                typer.echo(inert(f"{layer} was not checked: {why}"))
            if stopped:
                typer.echo("stopped at the first failure")
        judged = replace(
            run,
            exit_code=code,
            entrants=roster.entrants,
            conformance=tuple(results),
            omissions=found.omissions,
            partial=cut_short,
        )
        if json:
            with outputs.attempt():
                results_file.save(json, [replace(judged, partial=cut_short or stopped)])
        if junit:
            cases = [*results, *_missing(roster, precisions[0])]
            with outputs.attempt():
                write_atomically(junit, junit_xml(cases, roster.on_trial(cases), cut_short))
        if save:
            with outputs.attempt():
                _save(results, bool(named), save, parse)
        with outputs.attempt():
            print_verdict([judged], outputs.exit_code(code))

    with always_concluded(conclude):
        run_suites(
            roster.contestants,
            precisions,
            keep,
            seed=seed,
            budget=budget,
            shard=part,
            cases=named or own or None,
            follow=not named,
            more_cases=partial(variations, own, seed) if own else None,
            cells=cells,
            max_size=None if named and not budget else max_size,  # a setting must not stop a replay
            known_failures=known_failures,
            strict=strict,
            diagnose=diagnose,
            fail_fast=roster.deciding if fail_fast else (),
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
    results: list[CaseResult], everything: bool, folder: Path, parse: Callable[[str], Case]
) -> None:
    chosen = {each.token: each for each in results if everything and each.token}
    for group in findings(results):
        example = example_of(group)
        if example.token:
            chosen[example.shrunk or example.token] = example
    for token, result in chosen.items():
        for path in save_case(parse(token), cast(Precision, result.precision), folder):
            typer.echo(one_line(f"saved {path}"))
