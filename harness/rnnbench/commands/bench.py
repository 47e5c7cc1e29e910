"""`rnnbench bench`."""

from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import model_run, models, options
from rnnbench.files import OutputFiles, require_writable
from rnnbench.problems.cells import named_cells
from rnnbench.report.terminal import print_answers, print_results, print_verdict
from rnnbench.results.surroundings import available_cpus
from rnnbench.timing.benchmark import Benchmark, programme
from rnnbench.timing.plan import Effort


def bench(
    context: typer.Context,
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
    direction: models.Direction = None,
    train: models.Train = False,
    dim: models.Dims = None,
    feed: models.Feeds = None,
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

    Without --suite, --shape, --cell or --model, the latency, batched and training suites are timed.
    """
    options.checked_precisions(precision)  # before any model is read
    effort = Effort(processes, seconds, timeout, max(threads or [available_cpus()]), seed)
    own = model_run.listed(model or (), models.options_among(context.params), effort)
    precisions = options.checked_precisions(precision or model_run.usual_precisions(own))
    chosen = programme(
        *(suite or (), shape or (), own.workloads),
        usual=not (suite or shape or model or cell),
        cells=named_cells(cell or ()),
        seed=seed,
        timeout=timeout,
        compare_on=compare_on or (),
    )
    if out:
        require_writable(out)

    def save(run: results.Run) -> None:
        if out:
            results.save(out, [model_run.with_models(run, own)])

    def conclude(run: results.Run) -> None:
        with outputs.attempt():
            save(run)
        run = model_run.with_models(run, own)
        with outputs.attempt():
            print_results([run])
            print_verdict([run], outputs.exit_code(run.exit_code))
            print_answers(run)

    outputs = OutputFiles()
    roster = model_run.roster_for(own, impl or (), also or ())
    benchmark = Benchmark("bench", roster, chosen, effort, save, machine)
    with benchmark.concluded_by(conclude):
        benchmark.time(precisions, threads or ())
    raise typer.Exit(outputs.exit_code(benchmark.record().exit_code))
