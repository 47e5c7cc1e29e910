"""The workloads of `rnnbench bench`, for pytest-benchmark: `pytest benchmarks --benchmark-only`.

All run in this one process, one after another, so small differences mean little here.
"""

from functools import lru_cache

import pytest

from rnnbench.peers import resolve
from rnnbench.timing.calls import TrainingCall, settle_allocator, timed_call
from rnnbench.timing.problem import judge
from rnnops import UnsupportedError


@lru_cache(maxsize=1)
def posed(heat):
    problem = heat.problem(seed=0)
    return problem, problem.expectation()


def test_workload(benchmark, heat, lane, request):
    problem, expectation = posed(heat)
    settle_allocator()
    try:
        call = timed_call(resolve(lane.contestant.impl), problem, lane.threads or 1)
        verdict = judge(expectation, call.answer())
    except UnsupportedError as error:
        pytest.skip(str(error))
    assert verdict.passed, verdict.account
    benchmark.group = f"{heat.workload.token} {heat.precision}"
    benchmark.extra_info["error"] = verdict.error
    if isinstance(call, TrainingCall):  # only this mode keeps a set-up off the clock
        rounds = request.config.option.benchmark_min_rounds
        benchmark.pedantic(call.run, setup=call.change_weights, rounds=rounds, warmup_rounds=1)
    else:
        benchmark(call.run)
