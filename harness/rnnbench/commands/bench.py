"""`rnnbench bench`."""

from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import models, options
from rnnbench.files import require_writable
from rnnbench.report.terminal import print_summary
from rnnbench.results.surroundings import available_cpus
from rnnbench.roster import muster
from rnnbench.timing.benchmark import Benchmark, programme
from rnnbench.timing.models import ModelOptions
from rnnbench.timing.plan import Effort


def bench(
    impl: options.Impls = None,
    also: options.Also = None,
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
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a results file here.")
    ] = None,
) -> None:
    """Time implementations beside each other.

    Without --suite, --shape or --model, latency, batched and training are timed.
    """
    precisions = options.checked_precisions(precision)
    about_models = ModelOptions(steps or (), batch or (), input, weights, dialect, nonlinearity)
    own = models.listed_workloads(model or (), about_models)
    chosen = programme(
        *(suite or (), shape or (), own),
        usual=not (suite or shape or model),
        seed=seed,
        timeout=timeout,
        compare_on=compare_on or (),
    )
    if out:
        require_writable(out)
    effort = Effort(processes, seconds, timeout, max(threads or [available_cpus()]), seed)

    def save(run: results.Run) -> None:
        if out:
            results.save(out, [run])

    def publish(run: results.Run) -> None:
        save(run)
        print_summary([run])

    benchmark = Benchmark("bench", muster(impl or (), also or ()), chosen, effort, save)
    with benchmark.kept_if_interrupted(publish):
        benchmark.time(precisions, threads or ())
    run = benchmark.record()
    publish(run)
    raise typer.Exit(run.exit_code)
