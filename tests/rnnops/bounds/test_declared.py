import numpy as np
import pytest

import rnnops
from rnnops import RNN, Weights
from rnnops.bounds import expect
from rnnops.implementation import Extended
from rnnops.math import exp, maximum, where
from support.declared import Leaky, RandomCell
from support.rounding import EVERYTHING
from support.specimens import arguments, upstream_for

CELLS = [rnnops.SLSTMCell(), rnnops.MinGRUCell(), Leaky(), RandomCell(1)]


@pytest.mark.parametrize("cell", CELLS, ids=repr)
def test_float32_is_judged_whole_and_sharply_despite_exact_ties(cell):
    rnn = RNN.random(cell, 3, 8, scale=2.0)
    given = arguments(rnn, states=False)
    outputs, pullback = rnnops.compile(rnn, "reference").vjp(**given)
    upstream = upstream_for(outputs)
    expectation = expect(
        rnn, given["x"], None, None, given["lengths"], "float32", upstream=upstream
    )
    gradients = pullback(*upstream)
    judgement = expectation.judge(outputs, gradients)
    assert (judgement.judged, judgement.margin < 0.3) == (1, True)
    assert not expectation.judge((outputs.y * 1.0002, *outputs[1:]), gradients).passed
    assert not expectation.judge(outputs, gradients._replace(x=gradients.x * 1.001)).passed


@pytest.mark.parametrize("cell", CELLS, ids=repr)
def test_branches_that_meet_stay_judged_in_bfloat16(cell):
    rnn = RNN.random(cell, 3, 24)
    given = arguments(rnn, states=False)
    outputs = rnnops.compile(rnn, Extended(EVERYTHING), "bfloat16")(**given)
    judgement = expect(rnn, given["x"], None, None, given["lengths"], "bfloat16").judge(outputs)
    assert (judgement.passed, judgement.judged) == (True, 1)


def expectation_of(h, values, **options):
    """Of h(x), with a row for each value."""

    class Pointwise(rnnops.Cell):
        gates, recurrent = ("g",), False

        def step(self, a, u, state, vectors):
            return {"h": h(a.g)}

    rnn = RNN(Pointwise(), [[Weights()]], units=1)
    return expect(rnn, np.reshape(values, (1, -1, 1)), None, None, None, "float32", **options)


def test_a_row_on_a_jump_is_excused_and_its_neighbour_is_not():
    expectation = expectation_of(lambda x: where(x > 1, x, 0), [1 + 1e-9, 2.0])
    for values, passed in (([0, 2], True), ([1, 2], True), ([1, 0], False)):
        y = np.reshape(values, (1, 2, 1)).astype(np.float32)
        assert expectation.judge((y, y, None)).passed is passed


def test_a_row_on_a_kink_is_found():
    upstream = (np.ones((1, 2, 1)), None, None)
    expectation = expectation_of(lambda x: maximum(x, 1), [1 + 1e-9, 2.0], upstream=upstream)
    assert expectation.kinked_rows.tolist() == [True, False]


def test_overflow_is_excused_only_where_it_reaches_the_result():
    y = np.array([[[np.nan], [0.5]]], np.float32)
    assert expectation_of(lambda x: exp(x) / (1 + exp(x)), [100.0, 0.0]).judge((y, y, None)).passed
    assert not expectation_of(lambda x: 1 / (1 + exp(x)), [100.0, 0.0]).judge((y, y, None)).passed
