"""`rnnbench run`."""

from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import models, options
from rnnbench.conformance.suite import run_suites
from rnnbench.report.site import PAGE, RESULTS, require_site, write_site
from rnnbench.report.terminal import print_summary
from rnnbench.results.surroundings import available_cpus
from rnnbench.roster import muster
from rnnbench.timing.benchmark import Benchmark, programme
from rnnbench.timing.models import ModelOptions
from rnnbench.timing.plan import Effort


def run(
    impl: options.Impls = None,
    also: options.Also = None,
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
    out: options.Site = options.DEFAULT_SITE,
) -> None:
    """Build, check and time, and write a report.

    Without --suite or --shape, latency, batched and training are timed. A --model is timed as well.
    """
    precisions = options.checked_precisions(precision)
    about_models = ModelOptions(steps or (), batch or (), input, weights, dialect, nonlinearity)
    own = models.listed_workloads(model or (), about_models)
    chosen = programme(
        *(suite or (), shape or (), own),
        usual=not (suite or shape),
        seed=seed,
        timeout=timeout,
        compare_on=compare_on or (),
    )
    require_site(out)
    roster = muster(impl or (), also or ())
    effort = Effort(processes, seconds, timeout, max(threads or [available_cpus()]), seed)

    def publish(record: results.Run) -> None:
        write_site(out, [record])
        print_summary([record])
        print(f"Report: {out / PAGE}")

    def save(record: results.Run) -> None:
        results.save(out / RESULTS, [record])

    benchmark = Benchmark("run", roster, chosen, effort, save)
    with benchmark.kept_if_interrupted(publish):
        for cases in run_suites(
            roster.contestants,
            precisions,
            seed=seed,
            max_size=max_size,
            known_failures=known_failures,
            timeout=timeout,
        ):
            benchmark.add_conformance(cases)
        benchmark.time(precisions, threads or ())
    record = benchmark.record()
    publish(record)
    raise typer.Exit(record.exit_code)
