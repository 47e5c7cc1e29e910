"""`rnnbench gate`."""

import signal
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import models, options
from rnnbench.conformance.known import read_known_failures
from rnnbench.exit_codes import worst
from rnnbench.files import require_writable, write_atomically
from rnnbench.gate.junit import junit_xml
from rnnbench.gate.run import WORKLOADS, Request, run_gate
from rnnbench.gate.summary import markdown
from rnnbench.roster import DEFAULT
from rnnbench.timing.benchmark import Programme, programme
from rnnbench.timing.models import ModelOptions, read_models
from rnnbench.timing.workloads import Workload

INTERRUPTED = 130
_FILES = ("summary.md", "junit.xml", "gate.json")


def gate(
    context: typer.Context,
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to compare with.")],
    impl: Annotated[
        list[str] | None,
        typer.Option(metavar="SPEC", help=f"As for bench; repeatable. Default: {DEFAULT}."),
    ] = None,
    build: Annotated[
        str, typer.Option(metavar="COMMAND", help="A shell command that builds each side's copy.")
    ] = "",
    source: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PATH",
            help="A file, directory or glob that the implementation is made from; repeatable.",
        ),
    ] = None,
    always_time: Annotated[
        bool, typer.Option("--always-time", help="Check and time even if no source has changed.")
    ] = False,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="'WHAT REASON'",
            help="Accept a workload's slowdown, or with `suite`, failing base's suite; repeatable.",
        ),
    ] = None,
    suite: options.Suites = None,
    shape: options.Shapes = None,
    model: options.Models = None,
    steps: models.Steps = None,
    batch: models.Batch = None,
    input: models.Input = None,
    weights: models.Weights = None,
    dialect: models.Dialect = None,
    nonlinearity: models.Nonlinearity = None,
    precision: options.Precisions = None,
    floor: Annotated[
        float,
        typer.Option(
            min=0.1,
            max=1000,
            callback=options.finite,
            metavar="PERCENT",
            help="A smaller change does not count.",
        ),
    ] = 100 * Request.floor,
    error_rate: Annotated[
        float,
        typer.Option(
            min=0.001,
            max=20,
            callback=options.finite,
            metavar="PERCENT",
            help="Of false alarms, for the whole run.",
        ),
    ] = 100 * Request.error_rate,
    budget: Annotated[
        float,
        typer.Option(
            min=0,
            callback=options.finite,
            metavar="SECONDS",
            help="Of timing, after which open workloads are undecided.",
        ),
    ] = Request.budget,
    threads: Annotated[int, typer.Option(min=1, max=1024, help="CPU threads.")] = Request.threads,
    timeout: options.Timeout = Request.timeout,
    seed: options.Seed = Request.seed,
    known_failures: Annotated[
        Path | None, typer.Option(exists=True, help="As for conform.")
    ] = None,
    max_size: Annotated[int | None, typer.Option(min=0, help="As for conform.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help=f"Write {', '.join(_FILES)} here.")
    ] = None,
) -> None:
    """Judge the working tree against a commit: is it wrong, less accurate or slower?

    Without --suite or --shape, the gate's own workloads are timed. A --model is timed as well.
    """
    outputs = [out.resolve() / name for name in _FILES] if out else []
    for path in outputs:
        require_writable(path)
        path.unlink(missing_ok=True)  # an earlier verdict must not pass for this run's
    impls = list(dict.fromkeys(impl or [DEFAULT]))
    if known_failures:
        for spec in impls:
            read_known_failures(known_failures, spec)  # refuse it before any build
    about_models = ModelOptions(steps or (), batch or (), input, weights, dialect, nonlinearity)
    own = read_models(model or (), about_models).workloads
    origins = {name: context.get_parameter_source(name) for name in context.params}
    request = Request(
        base,
        impls,
        _programme(suite or [], shape or [], own, seed),
        options.checked_precisions(precision),
        build=build,
        sources=source or (),
        known_failures=known_failures,
        max_size=max_size,
        accept=accept or (),
        always_time=always_time,
        floor=floor / 100,
        error_rate=error_rate / 100,
        budget=budget,
        threads=threads,
        timeout=timeout,
        seed=seed,
        from_settings=[name for name, how in origins.items() if how and how.name == "DEFAULT_MAP"],
        outputs=outputs,
    )
    runs = _run_until_interrupted(request)
    text = markdown(runs)
    typer.echo(text, nl=False)
    if outputs:
        summary, junit, record = outputs
        write_atomically(summary, text)
        write_atomically(junit, junit_xml(runs))
        results.save(record, runs)
    raise typer.Exit(worst(run.exit_code for run in runs))


def _programme(
    suites: list[str], shapes: list[str], own: Sequence[Workload], seed: int
) -> Programme:
    if suites or shapes:
        return programme(suites, shapes, own, usual=False, seed=seed)
    every = programme((), WORKLOADS, own, usual=True)
    chosen = [each for each in every.workloads if each.token in WORKLOADS or each in own]
    return replace(every, workloads=chosen)


def _run_until_interrupted(request: Request) -> list[results.Run]:
    """A cancelled CI job and a closed terminal clean up as Ctrl-C does."""
    numbers = [
        each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL
    ]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        return run_gate(request)
    except KeyboardInterrupt:
        typer.echo("interrupted: there is no verdict, and the scratch copies are removed", err=True)
        raise typer.Exit(INTERRUPTED) from None
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
