"""`rnnbench bench`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import models, options
from rnnbench.files import OutputFiles, require_writable
from rnnbench.problems.cells import named_cells
from rnnbench.problems.models import ModelOptions
from rnnbench.report.terminal import print_results, print_verdict
from rnnbench.results.surroundings import available_cpus
from rnnbench.roster import make_roster
from rnnbench.timing.benchmark import Benchmark, programme
from rnnbench.timing.plan import Effort


def bench(
    impl: options.Impls = None,
    also: options.Also = None,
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
    precision: options.Precisions = None,
    compare_on: options.CompareOn = None,
    threads: options.Threads = None,
    processes: options.Processes = Effort.processes,
    seconds: options.Seconds = Effort.seconds,
    timeout: options.Timeout = Effort.timeout,
    seed: options.Seed = Effort.seed,
    machine: options.MachineName = "",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a results file here.")
    ] = None,
) -> None:
    """Time implementations beside each other.

    Without --suite, --shape, --cell or --model, latency, batched and training are timed.
    """
    precisions = options.checked_precisions(precision)
    about_models = ModelOptions(steps or (), batch or (), input, weights, dialect, nonlinearity)
    own = models.listed(model or (), about_models)
    chosen = programme(
        *(suite or (), shape or (), own.workloads),
        usual=not (suite or shape or model or cell),
        cells=named_cells(cell or ()),
        seed=seed,
        timeout=timeout,
        compare_on=compare_on or (),
    )
    chosen = replace(chosen, omissions=chosen.omissions | own.omissions)
    if out:
        require_writable(out)
    effort = Effort(processes, seconds, timeout, max(threads or [available_cpus()]), seed)

    def save(run: results.Run) -> None:
        if out:
            results.save(out, [run])

    def conclude(run: results.Run) -> None:
        with outputs.attempt():
            save(run)
        with outputs.attempt():
            print_results([run])
            print_verdict([run], outputs.exit_code(run.exit_code))

    outputs = OutputFiles()
    benchmark = Benchmark(
        "bench", make_roster(impl or (), also or ()), chosen, effort, save, machine
    )
    with benchmark.concluded_by(conclude):
        benchmark.time(precisions, threads or ())
    raise typer.Exit(outputs.exit_code(benchmark.record().exit_code))
