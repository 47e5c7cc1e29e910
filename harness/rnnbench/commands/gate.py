"""`rnnbench gate`."""

import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from rnnbench import results, settings
from rnnbench.commands import models, options
from rnnbench.conformance.known import read_known_failures
from rnnbench.exit_codes import ExitCode, worst
from rnnbench.files import OutputFiles, warn
from rnnbench.gate import outputs, verdict
from rnnbench.gate.request import Request
from rnnbench.gate.run import WORKLOADS, run_gate
from rnnbench.gate.sides import Side
from rnnbench.gate.summary import markdown
from rnnbench.interrupts import always_concluded
from rnnbench.problems.cells import NamedCell, named_cells
from rnnbench.problems.models import read_models
from rnnbench.problems.workloads import Workload
from rnnbench.roster import DEFAULT
from rnnbench.timing.benchmark import Programme, programme

INTERRUPTED = 130


def gate(
    context: typer.Context,
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to compare with.")],
    impl: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help=f"{options.IMPL_HELP} Default: {DEFAULT}."),
    ] = None,
    build: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            help="A shell command that builds your kernel. It runs in a copy of each side.",
        ),
    ] = "",
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="Time the kernel whenever these files change, even if it is never seen to open "
            "them; repeatable.",
        ),
    ] = None,
    always_time: Annotated[
        bool, typer.Option("--always-time", help="Time even if both sides run the same files.")
    ] = False,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'WHAT REASON'",
            help="Let something pass, as a Gate-Accept trailer does. WHAT is a workload that "
            "may be slower, a setting that may change, or `suite`; repeatable.",
        ),
    ] = None,
    cell: options.Cells = None,
    suite: options.Suites = None,
    shape: options.Shapes = None,
    model: options.Models = None,
    steps: models.Steps = None,
    batch: models.Batch = None,
    input: models.Input = None,
    weights: models.Weights = None,
    dialect: models.Dialect = None,
    nonlinearity: models.Nonlinearity = None,
    direction: models.Direction = None,
    train: models.Train = False,
    precision: options.Precisions = None,
    floor: Annotated[
        float,
        typer.Option(
            min=0.1,
            max=1000,
            callback=options.finite,
            metavar="PERCENT",
            help="The smallest change in time that counts.",
        ),
    ] = 100 * Request.floor,
    error_rate: Annotated[
        float,
        typer.Option(
            min=0.001,
            max=20,
            callback=options.finite,
            metavar="PERCENT",
            help="The chance, over the whole run, that an unchanged kernel is called slower.",
        ),
    ] = 100 * Request.error_rate,
    budget: Annotated[
        float,
        typer.Option(
            min=0,
            callback=options.finite,
            metavar="SECONDS",
            help="How long to keep timing. Workloads that are still unclear are then undecided.",
        ),
    ] = Request.budget,
    threads: Annotated[
        int, typer.Option(min=1, max=1024, metavar="N", help="CPU threads to time with.")
    ] = Request.threads,
    timeout: options.Timeout = Request.timeout,
    seed: options.Seed = Request.seed,
    known_failures: options.KnownFailures = None,
    max_size: options.MaxSize = None,
    machine: options.MachineName = "",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help=f"Write {', '.join(outputs.NAMES)} here.")
    ] = None,
) -> None:
    """Judge the working tree (head) against a commit (base): is it wrong, less accurate or slower?

    Without --suite, --shape or --cell, the gate's own workloads are timed. A --model is timed too.
    """
    paths = outputs.clear(out) if out else []
    given = {name for name in context.params if _came_from(context, name) == "COMMANDLINE"}
    request = replace(
        _request(context.params),
        on_command_line={name.replace("_", "-") for name in given},
        outputs=paths,
    )
    if known_failures:
        for spec in request.impls:
            read_known_failures(known_failures, spec, request.cells)  # refuse it before any build
    request = replace(request, with_settings=partial(_with_settings, context, request))
    runs: list[results.Run] = []
    written = OutputFiles()

    def has_verdict() -> bool:
        return any(map(verdict.is_reached, runs))

    def report(_: bool) -> None:
        if has_verdict():
            with written.attempt():
                typer.echo(markdown(runs), nl=False)
            outputs.write(paths, runs, written)

    try:
        with always_concluded(report):
            runs[:] = run_gate(request, keep=partial(runs.__setitem__, slice(None)))
    except OSError as error:
        if not has_verdict():
            raise
        warn(f"error: {error}")
        raise typer.Exit(worst([*(run.exit_code for run in runs), ExitCode.BROKEN])) from None
    except SystemExit:
        state = "the verdict so far is above" if has_verdict() else "there is no verdict"
        warn(f"interrupted: {state}, and the scratch copies are removed")
        raise typer.Exit(INTERRUPTED) from None
    raise typer.Exit(written.exit_code(worst(run.exit_code for run in runs)))


def _came_from(context: typer.Context, name: str) -> str:
    source = context.get_parameter_source(name)
    return source.name if source else ""


def _request(values: Mapping[str, Any]) -> Request:
    """From the options by name, as the parser leaves them. They may be head's or base's."""
    given = SimpleNamespace(**values)
    own = read_models([Path(each) for each in given.model or ()], models.options_among(values))
    cells = _cells_of_working_tree(given.cell or ())
    chosen = _programme(given.suite or [], given.shape or [], own.workloads, given.seed, cells)
    alike = ("build", "max_size", "always_time", "budget", "threads", "timeout", "seed", "machine")
    return Request(
        given.base,
        list(dict.fromkeys(given.impl or [DEFAULT])),
        replace(chosen, omissions=chosen.omissions | own.omissions),
        options.checked_precisions(given.precision),
        cells=cells,
        usual_cases=not cells,
        sources=given.source or (),
        known_failures=Path(given.known_failures) if given.known_failures else None,
        accept=given.accept or (),
        floor=given.floor / 100,
        error_rate=given.error_rate / 100,
        usual_workloads=not (given.suite or given.shape or cells),
        **{name: values[name] for name in alike},
    )


def _cells_of_working_tree(specs: Sequence[str]) -> list[NamedCell]:
    """Found where a side's workers look first, and without writing to the tree."""
    before = sys.path.copy(), sys.dont_write_bytecode
    sys.path[:0], sys.dont_write_bytecode = [str(Path.cwd() / "src"), str(Path.cwd())], True
    try:
        return named_cells(specs)
    finally:
        sys.path[:], sys.dont_write_bytecode = before


def _with_settings(
    context: typer.Context, asked: Request, side: Side, keys: Collection[str]
) -> Request:
    """A file that these settings name is the side's own, if git keeps it."""
    table = {key: value for key in keys if (value := side.setting(key)) is not None}
    defaults = settings.defaults_for("gate", {"gate": context.command}, table)
    theirs = context.command.make_context("gate", ["--base=HEAD"], default_map=defaults).params

    def own(path: str | None) -> Path | str | None:
        return side.project / path if path and (side.project / path).exists() else path

    theirs |= {name: own(theirs[name]) for name in ("input", "weights")}
    theirs["model"] = theirs["model"] and tuple(map(own, theirs["model"]))
    names = (key.replace("-", "_") for key in keys)
    values = context.params | {name: theirs[name] for name in names}
    return asked if values == context.params else _request(values)


def _programme(
    suites: list[str], shapes: list[str], own: Sequence[Workload], seed: int, cells: list[NamedCell]
) -> Programme:
    if suites or shapes or cells:
        return programme(suites, shapes, own, usual=False, seed=seed, cells=cells)
    every = programme((), WORKLOADS, own, usual=True)
    chosen = [each for each in every.workloads if each.token in WORKLOADS or each in own]
    return replace(every, workloads=chosen)
