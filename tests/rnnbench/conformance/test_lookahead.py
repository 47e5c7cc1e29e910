import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import rnnops
from rnnbench.conformance import Case, default_cases, lookahead, run_suite
from rnnbench.workers.worker import Contestant
from rnnops import resources

PLAIN = [Case.parse(f"gru-t{steps}n1i2h2") for steps in range(1, 9)]


@pytest.fixture(autouse=True)
def for_any_number_of_cases(monkeypatch):
    monkeypatch.setattr(lookahead, "LEAST_CASES", 0)


def solved_ahead(cases, takes=lambda case: True, error=0.0):
    """For each case, whether it came with the bounds of a kernel that declares this error."""
    found = []
    for trial in lookahead.trials_of(cases, "float32", 1):
        found.append("expectations" in vars(trial.allowing(error)))
        trial.declared_errors.update([error] * takes(trial.case))
    return found


def children():
    listings = Path(f"/proc/{os.getpid()}/task").glob("*/children")
    return {word for each in listings for word in each.read_text().split()}


def test_the_results_are_those_of_one_process():
    cases = [*default_cases(3, max_size=3000)[::12], Case.parse("lstm-t4n3i5h7-peep")]

    def results(processes):
        contestants = [Contestant("support.unruly:NO_PEEPHOLES")]
        found = run_suite(contestants, cases=cases, processes=processes, diagnose=False)
        return [replace(each, seconds=0) for each in found]

    alone = results(0)
    assert {"passed", "wrong"} <= {each.outcome for each in alone}
    assert results(2) == alone


def test_only_bounds_that_are_likely_to_be_needed_are_worked_out():
    cases = [replace(each, direction=way) for each in PLAIN for way in ("reverse", "forward")]
    found = solved_ahead(cases, lambda case: case.direction == "forward", error=1e-4)
    assert found[6:] == [False, True] * 5


def test_a_process_with_another_reference_is_not_believed(monkeypatch):
    monkeypatch.setattr(rnnops, "__file__", "/elsewhere/rnnops/__init__.py")
    assert not any(solved_ahead(PLAIN))


def test_a_run_that_is_cut_short_leaves_no_process():
    before = children()
    with closing(lookahead.trials_of(PLAIN, "float32", 2)) as trials:
        next(trials)
        assert len(children() - before) == 2
    assert children() <= before


@pytest.mark.parametrize(
    ("cpus", "gigabytes", "suites", "processes"),
    [(1, 16, 1, 0), (2, 16, 1, 2), (2, 16, 2, 1), (64, 256, 1, 6), (64, 4, 1, 2)],
)
def test_the_processes_fit_the_machine(monkeypatch, cpus, gigabytes, suites, processes):
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)
    monkeypatch.setattr(resources, "available_cpus", lambda: cpus)
    monkeypatch.setattr(resources, "memory_bytes", lambda: gigabytes * 10**9)
    assert lookahead.spare_processes(suites) == processes
