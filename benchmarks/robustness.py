"""Whether the CPU kernels keep their speed outside a benchmark's ideal conditions.

Usage: python benchmarks/robustness.py [SEED]

It prints each figure beside its target, in under a minute, and needs an otherwise idle machine.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from statistics import fmean, median
from typing import NamedTuple

import numpy as np

import rnnops
from rnnbench.problems.problem import Problem
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import Workload, choose, parse
from rnnbench.report.terminal import print_table
from rnnbench.workers.devices import CpuDevice
from rnnops.resources import allowed_cpus

Call = Callable[[], object]

# From one that a second thread cannot help, to one that it must.
FEW = (
    "gru-t1000-n1-i24-h24",
    "gru-t100-n1-i64-h128-bi",
    "lstm-t150-n1-i256-h256",
    "gru-t100-n4-i512-h512",
    "lstm-t40-n16-i288-h48-l2-bi",
    "gru-t50-n32-i128-h128",
)
GROWING = ("lstm-t300-n1-i256-h256", "gru-t200-n16-i64-h128-l3", "lstm-t100-n16-i64-h96-l3-bi")
ODD_VALUES = {
    "denormal": 1e-41,
    "tiny": 1e-36,
    "zero": 0,
    "huge": 1e30,
    "inf": np.inf,
    "NaN": np.nan,
}


class Figure(NamedTuple):
    what: str
    value: float
    most: float  # its target
    note: str

    def cells(self) -> list[str]:
        verdict = "met" if self.value <= self.most else "MISSED"
        return [self.what, f"{self.value:.3f}", f"at most {self.most}", verdict, self.note]


def call_of(problem: Problem, threads: int | None = None) -> Call:
    run = rnnops.compile(problem.rnn, threads=threads)
    return partial(run, problem.x, problem.h0, problem.c0)


def samples(call: Call, seconds: float) -> list[float]:
    """Of single calls, after one that warms up."""
    call()
    taken: list[float] = []
    until = time.perf_counter() + seconds
    while (start := time.perf_counter()) < until or not taken:
        call()
        taken.append(time.perf_counter() - start)
    return taken


def over_first(calls: Sequence[Call], turns: int = 5) -> list[float]:
    """Each later call's time over that of the first. They take turns, so that drift cancels."""
    times = np.array([[median(samples(call, 0.005)) for call in calls] for _ in range(turns)])
    return list(np.median(times[:, 1:] / times[:, :1], axis=0))


def worst(what: str, values: dict[str, float], target: float) -> Figure:
    where = max(values, key=values.__getitem__)
    return Figure(what, values[where], target, where)


def default_threads(seed: int) -> Figure:
    ratios = {}
    for workload in choose(["latency", "batched", "sweep"], seed=seed):
        problem = problem_of(workload, "float32", seed)
        calls = [call_of(problem, 1), call_of(problem)]
        (ratios[workload.token],) = over_first(calls, turns=3)
        if ratios[workload.token] > 1:  # the worst of many short trials would be mostly noise
            (ratios[workload.token],) = over_first(calls, turns=11)
    return worst("default threads over one thread, at worst", ratios, 1.1)


@contextmanager
def busy_neighbours() -> Iterator[None]:
    spin = "import os, sys; os.sched_setaffinity(0, [int(sys.argv[1])]); print(flush=True)\n"
    spin += f"while os.getppid() == {os.getpid()}: pass"
    neighbours = [
        subprocess.Popen([sys.executable, "-c", spin, str(cpu)], stdout=subprocess.PIPE)
        for cpu in allowed_cpus()
    ]
    try:
        for each in neighbours:
            each.stdout.readline()
        yield
    finally:
        for each in neighbours:
            each.kill()
            each.communicate()


def with_neighbours(problems: dict[str, Problem]) -> Figure:
    quiet = {token: median(samples(call_of(each, 1), 0.1)) for token, each in problems.items()}
    calls = {token: call_of(each) for token, each in problems.items()}
    with busy_neighbours():
        ratios = {token: fmean(samples(call, 0.6)) / quiet[token] for token, call in calls.items()}
    return worst("mean time with every core busy over one quiet thread, at worst", ratios, 2.5)


def when_idle(problem: Problem) -> Figure:
    call = call_of(problem)
    samples(call, 0.1)
    time.sleep(0.05)
    before = time.process_time()
    time.sleep(1)
    used = 1000 * (time.process_time() - before)
    note = "from 50 ms after a call; the sleep itself costs a little"
    return Figure("milliseconds of CPU in an idle second", used, 1, note)


@np.errstate(all="ignore")
def with_odd_values(problems: dict[str, Problem]) -> Figure:
    ratios = {}
    for token, problem in problems.items():
        odd = {}
        for name, scale in ODD_VALUES.items():
            scaled = partial(np.multiply, np.float32(scale))
            odd[f"{name} inputs"] = replace(problem, x=scaled(problem.x))
            odd[f"{name} weights"] = replace(problem, rnn=problem.rnn.map_weights(scaled))
        found = over_first([call_of(each, 1) for each in (problem, *odd.values())], turns=3)
        ratios |= {f"{token}, {name}": ratio for name, ratio in zip(odd, found, strict=True)}
    return worst("odd values over ordinary ones, at worst", ratios, 1.2)


def memory_of_a_call(workload: Workload) -> int:
    """In a fresh process, where no workspace is left from earlier calls."""
    call = call_of(problem_of(workload, "float32", 0))
    return CpuDevice().peak_bytes(call)


def with_ten_times_the_steps() -> Iterator[Figure]:
    times, memory = {}, {}
    for short in map(parse, GROWING):
        both, shape = (short, replace(short, steps=10 * short.steps)), short.shape
        (times[short.token],) = over_first(
            [call_of(problem_of(each, "float32", 0)) for each in both]
        )
        with get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
            before, after = fresh.map(memory_of_a_call, both, chunksize=1)
        # The input is there before the call. A middle layer reads one sequence and writes another.
        width = shape.directions * shape.hidden * min(shape.layers, 3)
        memory[short.token] = (after - before) / (4 * 9 * short.steps * short.batch * width)
    yield worst("time at ten times the steps, at worst (tenfold, within a tenth)", times, 11)
    yield worst(
        "growth of memory over that of the sequences, at worst (within a tenth)", memory, 1.1
    )


def figures(seed: int) -> Iterator[Figure]:
    few = {token: problem_of(parse(token), "float32", seed) for token in FEW}
    yield default_threads(seed)
    yield with_neighbours(few)
    yield when_idle(few["gru-t100-n4-i512-h512"])
    yield with_odd_values(few)
    yield from with_ten_times_the_steps()


if __name__ == "__main__":
    measured = figures(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
    print_table(["figure", "measured", "target", "", ""], [each.cells() for each in measured])
