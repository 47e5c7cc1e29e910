"""The race's decisions, with made-up samples in place of processes."""

from dataclasses import replace
from itertools import cycle

import pytest

from rnnbench.conformance import Outcome
from rnnbench.gate import race
from rnnbench.gate.statistics import Design
from rnnbench.problems.workloads import parse
from rnnbench.timing.plan import Effort, Runner, Task
from rnnbench.workers.worker import Contestant

BASE, HEAD = (Runner(Contestant(name), 1) for name in ("base", "head"))
STEADY, NOISY = (Task(parse(f"{cell}-t1-n1-i1-h1"), "float32") for cell in ("gru", "lstm"))
DESIGN = Design(2, 0.01, 0.02)


@pytest.mark.parametrize(("budget", "look"), [(1000, -1), (-1, 0)])
def test_only_open_workloads_get_more_pairs_and_only_within_the_budget(monkeypatch, budget, look):
    wild = [1.01 ** (sign * size) for size in range(30, 230) for sign in (-1, 1)]
    times = {STEADY: cycle([1.1]), NOISY: iter(wild)}
    table = {
        (h, runner): h.result(runner, Outcome.PASSED) for h in times for runner in (BASE, HEAD)
    }

    def run(_, tasks):
        for task in tasks:
            for runner, seconds in ((BASE, 1.0), (HEAD, next(times[task]))):
                so_far = table[task, runner]
                table[task, runner] = replace(so_far, samples=(*so_far.samples, (seconds,)))
        return tasks

    monkeypatch.setattr(race.Round, "run", run)
    steady, noisy = race.race(BASE, HEAD, table, Effort(), DESIGN, budget)
    assert (steady.verdict, steady.change.pairs) == ("slower", DESIGN.looks[0])
    assert (noisy.verdict, noisy.change.pairs) == ("undecided", DESIGN.looks[look])
