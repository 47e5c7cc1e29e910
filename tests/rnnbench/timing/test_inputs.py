from dataclasses import replace

import numpy as np
import pytest

from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import parse
from rnnbench.timing.inputs import Inputs
from rnnbench.workers.devices import CpuDevice


def inputs_of(x=None, precision="float32"):
    problem = problem_of(replace(parse("lstm-t1-n2-i50-h4"), x=x), precision, seed=0)
    return problem, Inputs(problem, CpuDevice())


def values_of(inputs, count):
    seen = []
    while len(seen) < count:
        for each in inputs.take(count - len(seen)):
            inputs.write(each)
            seen.append([inputs.x.copy(), inputs.h0.copy(), inputs.c0.copy()])
    return seen


@pytest.mark.parametrize("x", [None, np.zeros((1, 2, 50), "f")])
def test_no_array_comes_twice(x):
    problem, inputs = inputs_of(x)
    arrays = [each.tobytes() for call in values_of(inputs, 10_000) for each in call]
    assert len(set(arrays)) == len(arrays)
    assert inputs.x.shape == problem.x.shape


def test_a_users_input_keeps_its_zeros_and_signs():
    x = np.resize(np.array([0, 3, -2], "f"), (1, 2, 50))
    for varied, _, _ in values_of(inputs_of(x)[1], 20):
        np.testing.assert_array_equal(np.sign(varied), np.sign(x))


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_the_checked_input_differs_each_time_by_no_more_than_a_rounding(precision):
    problem, inputs = inputs_of(precision=precision)
    seen = set()
    for _ in range(20):
        inputs.write(inputs.disguised())
        np.testing.assert_allclose(inputs.x, problem.x, rtol=np.finfo(precision).eps, atol=0)
        seen.add(inputs.x.tobytes())
    assert len(seen) == 20


def test_a_declared_cell_keeps_the_state_that_it_reached():
    problem = problem_of(parse("slstm-t1-n2-i50-h4"), "float32", seed=0)
    inputs = Inputs(problem, CpuDevice())
    assert not inputs.c0.any()  # valid too, and of no use to a kernel that reads it only once
    (x, *states), (other, *_) = values_of(inputs, 2)
    np.testing.assert_equal(states, [problem.h0, problem.c0])
    assert (x != other).all()
