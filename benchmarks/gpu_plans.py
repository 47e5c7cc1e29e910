"""Fit the prices of `rnnops.cuda.cost` on this GPU, and say how good its choices are.

Usage: python benchmarks/gpu_plans.py SECONDS [SEED]

It times many plans for random sizes, reports how much slower than the best of them the chosen one
is, and prints the prices that fit these times. Judge new prices on another seed.
"""

import random
import sys
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import cupy
import numpy as np
from scipy.optimize import nnls
from scipy.stats import gmean

from rnnops import RNN, GRUCell, LSTMCell, VanillaCell
from rnnops.cuda import cost
from rnnops.cuda.arguments import FORMATS, Call
from rnnops.cuda.gpu import gpu_at
from rnnops.cuda.plan import Plan, candidates
from rnnops.cuda.problem import LayerProblem, problems_for
from rnnops.cuda.recurrence import Recurrence, schedule_for
from rnnops.cuda.weights import LayerWeights

FEW_STEPS, MANY_STEPS = 32, 96
LARGEST_BATCH, LARGEST_HIDDEN = 256, 2400
NEAREST, OTHERS = 8, 6  # plans to time: those predicted fastest, and random others


class Timing(NamedTuple):
    problem: LayerProblem
    batch: int
    plan: Plan | None
    step_nanoseconds: float


class Stopwatch:
    def __init__(self) -> None:
        size = MANY_STEPS * LARGEST_BATCH * 2 * 5 * LARGEST_HIDDEN
        self._read = 0.1 * cupy.random.standard_normal(size, dtype="float32")
        self._written, self._states = cupy.empty_like(self._read), cupy.empty((3, size // 32), "f4")
        self._pause = cupy.RawKernel('extern "C" __global__ void f() { __nanosleep(150000); }', "f")
        self._events = cupy.cuda.Event(), cupy.cuda.Event()

    def step_nanoseconds(self, recurrence: Recurrence, problem: LayerProblem, batch: int) -> float:
        """From two lengths of sequence, so that the cost of starting cancels."""
        few, many = (
            min(self._seconds(recurrence, problem, steps, batch) for _ in range(2))
            for steps in (FEW_STEPS, MANY_STEPS)
        )
        return 1e9 * (many - few) / (MANY_STEPS - FEW_STEPS)

    def _seconds(
        self, recurrence: Recurrence, problem: LayerProblem, steps: int, batch: int
    ) -> float:
        call = Call(steps, batch, problem.number.code)
        call.h_out, call.c_out, call.totals = (each.data.ptr for each in self._states)
        read, written = self._read.data.ptr, self._written.data.ptr
        if problem.backward:
            call.sequence, call.tape, call.input_sums = read, read, written
        else:
            call.sequence, call.input_sums = written, read
        start, end = self._events
        self._pause((1,), (1,), ())  # keeps the GPU busy while the host queues the pass
        start.record()
        recurrence.run(call, keep_vectors=problem.backward)
        end.record()
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end)) / 1e3


def measure(seconds: float, seed: int) -> Iterator[list[Timing]]:
    """For each random problem, the timings of several plans, the chosen one first."""
    draw, stopwatch, gpu = random.Random(seed), Stopwatch(), gpu_at(0)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        cell = draw.choice([LSTMCell(), GRUCell(), VanillaCell()])
        hidden = 8 * int((LARGEST_HIDDEN / 8) ** draw.uniform(0.15, 1)) + draw.choice([0, 0, 0, 3])
        batch = int(LARGEST_BATCH ** draw.random())
        rnn = RNN.random(cell, 1, hidden, direction=draw.choice(["forward", "bidirectional"]))
        weights = LayerWeights(gpu, rnn.map_weights(cupy.asarray).weights[0])
        number = FORMATS[draw.choice(["float32", "float16"])]
        for problem in problems_for(rnn.cells, rnn.reversed, False, hidden, 0, number):
            plans = sorted(
                [*candidates(problem, batch, gpu.limits), None],
                key=partial(cost.nanoseconds, problem, steps=1000, batch=batch, limits=gpu.limits),
            )
            others = plans[NEAREST : 10 * NEAREST]
            timings = []
            for plan in plans[:NEAREST] + draw.sample(others, min(OTHERS, len(others))):
                recurrence = Recurrence(schedule_for(gpu, problem, plan, batch), weights)
                recurrence.load()
                taken = stopwatch.step_nanoseconds(recurrence, problem, batch)
                timings.append(Timing(problem, batch, plan, taken))
            yield timings


def fit(timings: list[Timing]) -> dict[str, float]:
    """The prices with the least relative error."""
    limits = gpu_at(0).limits
    rows = [cost.step_terms(each.problem, each.plan, each.batch, limits) for each in timings]
    names = sorted({name for row in rows for name in row})
    counts = np.array([[row.get(name, 0) for name in names] for row in rows], float)
    shares = counts / np.array([[each.step_nanoseconds] for each in timings])
    scales = np.maximum(shares.max(axis=0), 1e-30)
    prices, _ = nnls(shares / scales, np.ones(len(timings)))
    return {name: float(f"{price:.2g}") for name, price in zip(names, prices / scales, strict=True)}


def report(by_problem: list[list[Timing]]) -> None:
    losses = [own[0].step_nanoseconds / min(t.step_nanoseconds for t in own) for own in by_problem]
    print(
        f"Over {len(losses)} problems, the chosen plan takes {gmean(losses):.3f} times as long as "
        f"the best one timed (geometric mean), and at worst {max(losses):.2f} times."
    )
    print("Prices that fit these times:", fit([each for own in by_problem for each in own]))


if __name__ == "__main__":
    report(list(measure(float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)))
