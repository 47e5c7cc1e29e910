"""The workloads of `rnnbench bench`, for pytest-benchmark: `pytest benchmarks --benchmark-only`.

All run in this one process, one after another, so small differences mean little here.
"""

from dataclasses import replace
from functools import lru_cache
from time import perf_counter

import pytest

from rnnbench.peers import resolve
from rnnbench.timing.calls import settle_allocator, timed_call
from rnnbench.timing.clock import Clock
from rnnbench.timing.evidence import SpotCheck, faults, judge
from rnnops import UnsupportedError
from rnnops.implementation import activation_error_of


@lru_cache(maxsize=1)
def posed(task, activation_error):
    problem = replace(task.problem(seed=0), activation_error=activation_error)
    expectation = problem.expect()
    return problem, expectation, SpotCheck.of(expectation)


def test_workload(benchmark, task, runner, request):
    implementation = resolve(runner.contestant.impl)
    problem, expectation, spots = posed(task, activation_error_of(implementation))
    settle_allocator()
    try:
        call = timed_call(implementation, problem, runner.threads or 1)
        verdict = judge(expectation, call.answer())
    except UnsupportedError as error:
        pytest.skip(str(error))
    assert verdict.passed, verdict.account
    benchmark.group = f"{task.workload.token} {task.precision}"
    benchmark.extra_info["error"] = verdict.error
    benchmark.extra_info["activation_error"] = problem.activation_error

    def feed():
        call.feed(*call.inputs.take(1))

    start = perf_counter()
    feed()
    call.run()
    option = request.config.option
    rounds = int(float(option.benchmark_max_time) / (perf_counter() - start))
    # Only this mode keeps a set-up off the clock.
    benchmark.pedantic(call.run, setup=feed, rounds=max(rounds, option.benchmark_min_rounds))
    assert faults(problem, spots, [Clock(call, spots.places).check()]) == [None]
