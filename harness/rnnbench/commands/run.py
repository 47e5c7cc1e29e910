"""`rnnbench run`."""

from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import model_run, models, options
from rnnbench.conformance.suite import run_suites
from rnnbench.files import OutputFiles
from rnnbench.problems.catalogue import default_cases
from rnnbench.problems.cells import named_cells
from rnnbench.problems.own_cases import cases_of_layers, hints_at
from rnnbench.report.archive import RESULTS
from rnnbench.report.site import PAGE, require_site, write_pages
from rnnbench.report.terminal import print_answers, print_results, print_verdict
from rnnbench.results.surroundings import available_cpus
from rnnbench.text import one_line
from rnnbench.timing.benchmark import Benchmark, programme
from rnnbench.timing.plan import Effort


def run(
    context: typer.Context,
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
    direction: models.Direction = None,
    train: models.Train = False,
    dim: models.Dims = None,
    feed: models.Feeds = None,
    full: Annotated[
        bool,
        typer.Option("--full", help="With --model, run the usual cases and suites too."),
    ] = False,
    suite: options.Suites = None,
    shape: options.Shapes = None,
    precision: options.Precisions = None,
    compare_on: options.CompareOn = None,
    threads: options.Threads = None,
    processes: options.Processes = Effort.processes,
    seconds: options.Seconds = Effort.seconds,
    timeout: options.Timeout = Effort.timeout,
    seed: options.Seed = Effort.seed,
    known_failures: options.KnownFailures = None,
    max_size: options.MaxSize = None,
    machine: options.MachineName = "",
    out: options.Site = options.DEFAULT_SITE,
) -> None:
    """Build, check and time, and write a report.

    Without --suite, --shape, --cell or --model, the latency, batched and training suites are
    timed. With --model, the cases and workloads are those of the model's layers.
    """
    options.checked_precisions(precision)  # before any model is read
    effort = Effort(processes, seconds, timeout, max(threads or [available_cpus()]), seed)
    cells = named_cells(cell or ())
    own = model_run.listed(model or (), models.options_among(context.params), effort)
    precisions = options.checked_precisions(precision or model_run.usual_precisions(own))
    is_about_models = bool(model) and not full
    chosen = programme(
        *(suite or (), shape or (), own.workloads),
        usual=not (suite or shape or cells or is_about_models),
        cells=cells,
        seed=seed,
        timeout=timeout,
        compare_on=compare_on or (),
    )
    cases = [*default_cases(seed, cells=cells)] if cells or not is_about_models else []
    for layer in own.layers:
        sizes = [sorted({size[axis] for size in layer.sizes}) for axis in (0, 1)]
        cases += cases_of_layers([layer], seed, train, *sizes)
    require_site(out)
    roster = model_run.roster_for(own, impl or (), also or ())
    if is_about_models and model_run.REFERENCE not in (*(impl or ()), *(also or ())):
        roster = model_run.without_reference(roster)

    def save(record: results.Run) -> None:
        results.save(out / RESULTS, [model_run.with_models(record, own)])

    def conclude(record: results.Run) -> None:
        """The pages come late: they are slow to draw, and a cancelled job is soon killed."""
        with outputs.attempt():
            save(record)
        record = model_run.with_models(record, own)
        with outputs.attempt():
            print_results([record])
        with outputs.attempt():
            write_pages(out, [record])
        with outputs.attempt():
            print_verdict([record], outputs.exit_code(record.exit_code))
            if not outputs.failed:
                print(one_line(f"Report: {out / PAGE}"))
            print_answers(record)

    outputs = OutputFiles()
    benchmark = Benchmark("run", roster, chosen, effort, save, machine)
    with benchmark.concluded_by(conclude):
        run_suites(
            roster.contestants,
            precisions,
            benchmark.set_conformance,
            seed=seed,
            cases=list(dict.fromkeys(cases)),
            follow=True,
            hints=hints_at((each.shape, each.steps, each.batch) for each in chosen.workloads),
            cells=cells,
            max_size=max_size,
            known_failures=known_failures,
            timeout=timeout,
        )
        benchmark.time(precisions, threads or ())
    raise typer.Exit(outputs.exit_code(benchmark.record().exit_code))
