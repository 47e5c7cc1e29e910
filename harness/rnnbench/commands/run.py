"""`rnnbench run`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import models, options
from rnnbench.conformance.suite import run_suites
from rnnbench.files import OutputFiles
from rnnbench.problems.cells import named_cells
from rnnbench.problems.models import ModelOptions
from rnnbench.report.archive import RESULTS
from rnnbench.report.site import PAGE, require_site, write_pages
from rnnbench.report.terminal import print_results, print_verdict
from rnnbench.results.surroundings import available_cpus
from rnnbench.roster import make_roster
from rnnbench.text import one_line
from rnnbench.timing.benchmark import Benchmark, programme
from rnnbench.timing.plan import Effort


def run(
    impl: options.Impls = None,
    also: options.Also = None,
    cell: options.Cells = None,
    model: options.Models = None,
    steps: models.Steps = None,
    batch: models.Batch = None,
    input: models.Input = None,
    weights: models.Weights = None,
    dialect: models.Dialect = None,
    nonlinearity: models.Nonlinearity = None,
    suite: options.Suites = None,
    shape: options.Shapes = None,
    precision: options.Precisions = None,
    compare_on: options.CompareOn = None,
    threads: options.Threads = None,
    processes: options.Processes = Effort.processes,
    seconds: options.Seconds = Effort.seconds,
    timeout: options.Timeout = Effort.timeout,
    seed: options.Seed = Effort.seed,
    known_failures: Annotated[
        Path | None, typer.Option(exists=True, help="As for conform.")
    ] = None,
    max_size: Annotated[int | None, typer.Option(min=0, help="As for conform.")] = None,
    machine: options.MachineName = "",
    out: options.Site = options.DEFAULT_SITE,
) -> None:
    """Build, check and time, and write a report.

    Without --suite, --shape or --cell, latency, batched and training are timed. A --model is timed
    as well.
    """
    precisions = options.checked_precisions(precision)
    cells = named_cells(cell or ())
    about_models = ModelOptions(steps or (), batch or (), input, weights, dialect, nonlinearity)
    own = models.listed(model or (), about_models)
    chosen = programme(
        *(suite or (), shape or (), own.workloads),
        usual=not (suite or shape or cells),
        cells=cells,
        seed=seed,
        timeout=timeout,
        compare_on=compare_on or (),
    )
    chosen = replace(chosen, omissions=chosen.omissions | own.omissions)
    require_site(out)
    roster = make_roster(impl or (), also or ())
    effort = Effort(processes, seconds, timeout, max(threads or [available_cpus()]), seed)

    def save(record: results.Run) -> None:
        results.save(out / RESULTS, [record])

    def conclude(record: results.Run) -> None:
        """The pages come late: they are slow to draw, and a cancelled job is soon killed."""
        with outputs.attempt():
            save(record)
        with outputs.attempt():
            print_results([record])
        with outputs.attempt():
            write_pages(out, [record])
        with outputs.attempt():
            print_verdict([record], outputs.exit_code(record.exit_code))
            if not outputs.failed:
                print(one_line(f"Report: {out / PAGE}"))

    outputs = OutputFiles()
    benchmark = Benchmark("run", roster, chosen, effort, save, machine)
    with benchmark.concluded_by(conclude):
        run_suites(
            roster.contestants,
            precisions,
            benchmark.set_conformance,
            seed=seed,
            cells=cells,
            max_size=max_size,
            known_failures=known_failures,
            timeout=timeout,
        )
        benchmark.time(precisions, threads or ())
    raise typer.Exit(outputs.exit_code(benchmark.record().exit_code))
