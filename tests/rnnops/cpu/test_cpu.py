"""Every variant against the reference, within the derived bounds."""

import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell, VanillaCell
from rnnops.bounds import expect
from rnnops.cpu import AVX2, CLANG, GCC, GENERIC, MKL, NATIVE, layer
from rnnops.cpu.plan import Packing
from rnnops.options import ACTIVATIONS
from support import specimens
from support.cpu_kernels import CELLS, ODD_PLANS, assert_right, leeway
from support.specimens import arguments

SPECIMENS = specimens.ONNX | specimens.PROJECTED
SPECIMENS |= {kind: RNN.random(VanillaCell(kind), 3, 4, scale=3.0) for kind in ACTIVATIONS}


@pytest.fixture(params=[NATIVE, GCC, CLANG, AVX2, GENERIC, MKL], ids=lambda each: each.name)
def impl(request):
    if reason := request.param.unavailable():
        pytest.skip(reason)
    return request.param


@pytest.mark.parametrize("name", SPECIMENS)
def test_every_option(impl, name):
    assert_right(rnnops.compile(SPECIMENS[name], impl), arguments(SPECIMENS[name]))


@pytest.mark.parametrize("name", CELLS)
def test_every_tile_height_and_ragged_edge(impl, name):
    cell, options = CELLS[name]
    for batch, hidden in enumerate((131, 64, 17, 100, 33, 76, 48, 1, 15), start=1):
        rnn = RNN.random(cell, 140 - hidden, hidden, **options)
        assert_right(rnnops.compile(rnn, impl), arguments(rnn, lengths=None, steps=2, batch=batch))


def test_a_backward_product_in_slices(impl):
    rnn = RNN.random(LSTMCell(), 2, 270)
    assert_right(rnnops.compile(rnn, impl), arguments(rnn))


def test_ragged_rows_in_several_blocks_each_way(impl):
    rnn = RNN.random(GRUCell(), 300, 5)
    given = arguments(rnn, lengths=(*range(1, 21),), steps=20, batch=20)
    assert_right(rnnops.compile(rnn, impl, threads=1), given)


FEATURE_SCALES = {
    "two large": np.where(np.isin(np.arange(128), (3, 4)), 50, 1),
    "harmonic": 1 / np.arange(1, 129),
    "any size": np.geomspace(1e-12, 1e12, 128),
}


@pytest.mark.parametrize("name", FEATURE_SCALES)
@pytest.mark.parametrize("cell", [VanillaCell(), LSTMCell()], ids=lambda each: each.name)
def test_unscaled_features_with_weights_that_make_up_for_them(impl, cell, name):
    """The error must follow the size of the terms, and not that of a whole row."""
    rnn, scales = RNN.random(cell, 128, 128), FEATURE_SCALES[name].astype(np.float32)
    rnn.weights[0][0].weight_ih[...] /= scales
    x = arguments(rnn, lengths=None, steps=8, batch=32)["x"] * scales
    judgement = expect(rnn, x, None, None, None, "float32").judge(rnnops.compile(rnn, impl)(x))
    assert (judgement.passed, judgement.judged) == (True, 1)
    assert judgement.margin < 0.15


def test_reload_reads_weights_that_had_to_be_converted():
    rnn = RNN.random(LSTMCell(), 3, 4).map_weights(np.asfortranarray)
    run, given = rnnops.compile(rnn, borrow=True), arguments(rnn)
    for _ in range(2):
        rnn.weights[0][0].weight_hh[...] *= -2
        run.kernel.reload_weights()
        assert_right(run, given)


@pytest.mark.parametrize("name", CELLS)
def test_any_plan_is_right_and_gives_the_same_bits(impl, name, monkeypatch):
    """Plans that the planner would choose only for large layers, or on a larger machine."""
    cell, options = CELLS[name]
    rnn = RNN.random(cell, 21, 70, direction="bidirectional", **options)
    given = arguments(rnn, lengths=(7, 0, 3, 6, 1, 0, 6), steps=8, batch=7)
    monkeypatch.setattr(layer, "plan_packing", lambda _, groups=1: Packing(3, groups))
    expected = rnnops.compile(rnn, impl, threads=1)(**given)
    for plan in ODD_PLANS:
        back = plan._replace(fed=False)
        monkeypatch.setattr(layer, "plan_inference", lambda *_, plan=plan: plan)
        monkeypatch.setattr(layer, "plan_training", lambda *_, both=(plan, back): both)
        run = rnnops.compile(rnn, impl)
        assert_right(run, given)
        specimens.assert_all_close(run(**given), expected, leeway(impl))


# Inputs, hidden units, layers, rows, and whether there are first states.
STREAMED = [
    (3, 20, 1, 1, True),
    (40, 33, 2, 3, False),
    (128, 128, 1, 1, False),
    (130, 260, 1, 9, True),
]


@pytest.mark.parametrize("name", CELLS)
def test_a_stream_gives_the_bits_of_the_whole_sequence(impl, name):
    """Its calls are planned differently, and like ones in a row skip the checks."""
    if impl.variant.blas:
        pytest.skip("MKL's order of summation depends on the size of a product")
    cell, options = CELLS[name]
    for inputs, hidden, layers, batch, states in STREAMED:
        rnn = RNN.random(cell, inputs, hidden, layers, **options)
        given = arguments(rnn, states=states, lengths=None, steps=30, batch=batch)
        whole, x = rnnops.compile(rnn, impl, threads=1)(**given), given.pop("x")
        for threads in 1, 2, 3:
            stream = rnnops.compile(rnn, impl, threads=threads).stream(**given)
            y = np.concatenate([stream(chunk) for chunk in np.split(x, [1, 2, 3, 4, 4, 7, 25])])
            specimens.assert_all_close([y, stream.h, stream.c], whole, 0)


@pytest.mark.parametrize("kind", ["sigmoid", "tanh", "softplus", "elu"])
def test_activations_keep_their_relative_accuracy_and_limits(impl, kind):
    one = np.ones((1, 1), np.float32)
    rnn = RNN(VanillaCell(kind), [[rnnops.Weights(one, 0 * one)]])
    sizes = np.concatenate([np.geomspace(1e-30, 30, 4000), [90, 1e4, 1e38, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32).reshape(1, -1, 1)
    expected = specimens.oracle(rnn)(x).y
    np.testing.assert_allclose(rnnops.compile(rnn, impl)(x).y, expected, rtol=6e-7, atol=1e-37)


def test_it_describes_its_build_without_paths(impl):
    assert impl.details()["compiler"] in impl.build()
    assert "/" not in impl.details()["flags"]


def test_other_precisions_are_refused():
    with pytest.raises(rnnops.UnsupportedError, match="bfloat16 or int8, not float64"):
        rnnops.compile(specimens.COMMON["gru"], "native", "float64")


@pytest.mark.parametrize("weight", [np.nan, np.inf, -np.inf])
def test_an_omitted_state_is_zeros_even_for_weights_that_make_nan_of_them(weight):
    rnn = RNN.random(GRUCell(), 3, 4)
    rnn.weights[0][0].weight_hh[5, 2] = weight
    y = rnnops.compile(rnn)(np.ones((1, 1, 3))).y
    np.testing.assert_array_equal(np.isnan(y[0, 0]), [False, True, False, False])
