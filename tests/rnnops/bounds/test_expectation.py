import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell, VanillaCell, Weights
from rnnops.bounds import expect


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@pytest.fixture
def stack():
    """A float32 run with gradients, and its expectation."""
    rnn = RNN.random(LSTMCell(), 3, 5, 2, direction="bidirectional")
    x, dy, lengths = normal(6, 3, 3), normal(6, 3, 10), np.array([4, 6, 0])
    outputs, pullback = rnnops.compile(rnn, "reference").vjp(x, lengths=lengths)
    expectation = expect(rnn, x, None, None, lengths, "float32", upstream=(dy, None, None))
    return expectation, outputs, pullback(dy)


def test_float32_passes_with_room_to_spare(stack):
    expectation, outputs, gradients = stack
    judgement = expectation.judge(outputs, gradients)
    assert judgement.passed
    assert judgement.judged == 1
    assert 0.001 < judgement.margin < 0.2


def test_the_account_names_the_first_difference_in_the_order_of_computing(stack):
    expectation, (y, h, c), _ = stack
    y[1, 0, 7] += 1e-4
    y[3, 1, 8] += 1e-4
    account = expectation.judge((y, h, c)).account
    assert account.startswith("y, layer 1, reverse, step 3, row 1, unit 3: got")
    c[0, 1, 2] += 1e-4
    assert expectation.judge((y, h, c)).account.startswith("c, layer 0, forward, row 1, unit 2")


def test_a_weight_gradient_is_placed_by_gate(stack):
    expectation, outputs, gradients = stack
    gradients.weights[0][1].weight_hh[11, 4] += 1e-3
    account = expectation.judge(outputs, gradients).account
    assert account.startswith("dweight_hh, layer 0, reverse, gate g, unit 1, column 4")


@pytest.mark.parametrize(("place", "value"), [((0, 0, 0), np.nan), ((5, 0, 0), 1e-30)])
def test_nan_and_anything_in_the_padding_fail(stack, place, value):
    expectation, outputs, _ = stack
    outputs.y[place] = value
    assert expectation.judge(outputs).margin == np.inf


def test_chaos_leaves_early_steps_sharp_and_still_forbids_nan():
    rnn, x = RNN.random(GRUCell(), 8, 32, scale=15), normal(200, 2, 8)
    expectation = expect(rnn, x, None, None, None, "float32")
    y, h, _ = rnnops.compile(rnn, "reference")(x)
    judgement = expectation.judge((y, h, None))
    assert np.abs(y - expectation.outputs.y).max() > 0.1
    assert judgement.passed
    assert 0 < judgement.judged < 0.5
    for step, change in ((0, 1e-3), (-1, np.nan)):
        spoiled = y.copy()
        spoiled[step, 0, 0] += change
        assert not expectation.judge((spoiled, h, None)).passed


def one_unit(activation):
    return RNN(VanillaCell(activation), [[Weights(np.ones((1, 1)), np.zeros((1, 1)))]])


def test_a_row_on_a_jump_is_excused_and_its_neighbour_is_not():
    x = np.array([[[1 + 1e-9], [2.0]]])
    expectation = expect(one_unit("thresholded_relu"), x, None, None, None, "float32")
    for values, passed in (([0, 2], True), ([1, 2], True), ([1, 0], False)):
        y = np.reshape(values, x.shape).astype(np.float32)
        assert expectation.judge((y, y, None)).passed is passed


def test_a_row_on_a_kink_matters_only_if_it_is_pulled_on():
    x = np.array([[[1e-9], [2.0]]])
    for pull, kinked in ((1.0, [True, False]), (0.0, [False, False])):
        upstream = (np.array([[[pull], [1.0]]]), None, None)
        expectation = expect(one_unit("relu"), x, None, None, None, "float32", upstream=upstream)
        assert expectation.kinked_rows.tolist() == kinked


def test_overflow_is_excused_only_beyond_the_range_of_the_precision():
    x, y = np.array([[[1e5], [2.0]]]), np.array([[[np.nan], [2.0]]])
    for precision, passed in (("float16", True), ("bfloat16", False)):
        expectation = expect(one_unit("relu"), x, None, None, None, precision)
        assert expectation.judge((y, y, None)).passed is passed


def test_a_long_sum_added_term_by_term_passes():
    rnn, x = RNN.random(VanillaCell(), 20_000, 8, scale=0.03, bias=False), normal(1, 8, 20_000)
    y = np.tanh(np.cumsum(x[..., None, :] * rnn.weights[0][0].weight_ih, axis=-1)[..., -1])
    assert expect(rnn, x, None, None, None, "float32").judge((y, y, None)).margin < 0.5
