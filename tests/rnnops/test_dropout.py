from dataclasses import replace

import numpy as np
import pytest

import rnnops
from rnnops.dropout import apply_dropout, dropout_mask
from support.specimens import COMMON, arguments, assert_all_close, gradient_arrays, oracle

Y = np.ones((50, 20, 100), np.float32)
STACK = COMMON["lstm-stack-both"]


@pytest.mark.parametrize("rate", [0.0, 0.1, 0.5, 0.9])
def test_the_rate_is_met_and_the_mean_kept(rate):
    mask = dropout_mask(Y, rate, seed=3, layer=0)
    assert mask.mean() == pytest.approx(1 - rate, abs=0.01)
    assert apply_dropout(Y, mask, rate).mean() == pytest.approx(1, abs=0.04)


def test_seeds_layers_and_neighbours_are_unrelated():
    mask = dropout_mask(Y, 0.5, 0, 0)
    shifted = [np.roll(mask, 1, axis) for axis in range(3)]
    for other in dropout_mask(Y, 0.5, 1, 0), dropout_mask(Y, 0.5, 0, 1), *shifted:
        assert (mask == other).mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("rate", [0.4, 1.0])
def test_the_kernels_drop_what_the_reference_drops(rate):
    rnn, results = replace(STACK, dropout=rate), []
    for run in rnnops.compile(rnn), oracle(rnn):
        outputs, pullback = run.vjp(**arguments(rnn), dropout_seed=5)
        results.append([*outputs, *gradient_arrays(pullback(*outputs))])
    assert_all_close(*results, 1e-5)


def test_there_is_dropout_only_with_a_seed():
    run, given = rnnops.compile(replace(STACK, dropout=0.5)), arguments(STACK)
    plain = rnnops.compile(STACK)(**given).y
    assert_all_close([run(**given).y, run.vjp(**given)[0].y], [plain, plain], 0)
    assert (run.vjp(**given, dropout_seed=0)[0].y != plain).any()


@pytest.mark.parametrize("seed", [-1, 0.5, "1"])
def test_a_bad_seed(seed):
    with pytest.raises(rnnops.InputError, match="dropout_seed is"):
        rnnops.compile(STACK).vjp(**arguments(STACK), dropout_seed=seed)
