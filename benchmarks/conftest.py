"""Chooses the workloads and implementations, with options named as those of `rnnbench bench`."""

from pathlib import Path

import pytest

import rnnops
from rnnbench.problems.cells import named_cells
from rnnbench.problems.models import read_models
from rnnbench.results.pytest_format import benchmark_id
from rnnbench.results.surroundings import available_cpus
from rnnbench.roster import make_roster
from rnnbench.timing.benchmark import programme
from rnnbench.timing.plan import Task, runners_for
from rnnops.implementation import PRECISIONS


def pytest_addoption(parser):
    group = parser.getgroup("rnnbench workloads")
    for name in ("impl", "suite", "shape", "cell"):
        group.addoption(f"--{name}", action="append", default=[], help="as for rnnbench bench")
    group.addoption("--model", action="append", default=[], type=Path)
    group.addoption("--precision", action="append", default=[], choices=PRECISIONS)
    group.addoption("--threads", type=int, default=available_cpus(), help="the ceiling")


def pytest_generate_tests(metafunc):
    option = metafunc.config.option
    named = (option.suite, option.shape, option.model, option.cell)
    try:
        models = read_models(option.model).workloads
        usual, cells = not any(named), named_cells(option.cell)
        workloads = programme(
            option.suite, option.shape, models, usual=usual, cells=cells
        ).workloads
        roster = make_roster(option.impl)
    except rnnops.Error as error:
        pytest.exit(str(error), pytest.ExitCode.USAGE_ERROR)
    for entrant in roster.entrants:
        if entrant.decides and entrant.absence:
            pytest.exit(f"{entrant.implementation}: {entrant.absence}", pytest.ExitCode.USAGE_ERROR)
    pairs = {
        benchmark_id(workload.token, precision, runner.contestant.impl, runner.threads): (
            Task(workload, precision),
            runner,
        )
        for precision in option.precision or ["float32"]
        for workload in workloads
        for runner in runners_for(roster.present, option.threads)
    }
    metafunc.parametrize(("task", "runner"), list(pairs.values()), ids=list(pairs))
