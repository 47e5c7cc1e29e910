"""The reference's gradients against central differences of its own outputs."""

import itertools

import numpy as np
import pytest

from rnnops import RNN, GRUCell, LSTMCell, VanillaCell
from rnnops.cells import DIFFERENTIABLE
from support.specimens import (
    ONNX_ONLY,
    TORCH,
    arguments,
    gradient_arrays,
    oracle,
    upstream_for,
    weight_arrays,
)

STEP = 1e-6
EVERYTHING = {"direction": "bidirectional", "dropout": 0.4, "scale": 2.0}
SPECIMENS = TORCH | ONNX_ONLY
SPECIMENS |= {
    "dropout": RNN.random(GRUCell(), 3, 4, 3, **EVERYTHING),
    "every-lstm-option": RNN.random(
        LSTMCell(clip=1.0, coupled=True), 3, 4, 2, peepholes=True, projection_size=5, **EVERYTHING
    ),
}
SPECIMENS |= {
    f"{cell.name}-{option}-{kind}": RNN.random(cell(**{option: kind}), 3, 4, scale=2.0)
    for cell, kind in itertools.product((VanillaCell, LSTMCell, GRUCell), DIFFERENTIABLE)
    for option in cell.activation_options()
}


@pytest.mark.parametrize("lengths", [None, (3, 0, 2)], ids=["full", "ragged"])
@pytest.mark.parametrize("name", SPECIMENS)
def test_each_gradient_matches_differences_along_random_directions(name, lengths):
    rnn = SPECIMENS[name].map_weights(lambda array: array.astype(np.float64))
    given = arguments(rnn, lengths=lengths, steps=4, dtype=np.float64)
    outputs, pullback = oracle(rnn).vjp(**given, dropout_seed=7)
    upstream = upstream_for(outputs)
    gradients = gradient_arrays(pullback(*upstream))

    def loss():
        outputs, _ = oracle(rnn).vjp(**given, dropout_seed=7)
        return sum(np.vdot(y, d) for y, d in zip(outputs, upstream, strict=True) if y is not None)

    generator = np.random.default_rng(3)
    arrays = [given["x"], given["h0"], given.get("c0"), *weight_arrays(rnn.weights)]
    for array, gradient in zip(arrays, gradients, strict=True):
        for _ in range(0 if array is None else 2):
            direction, before = generator.normal(size=array.shape), array.copy()
            array[...] = before + STEP * direction
            above = loss()
            array[...] = before - STEP * direction
            below = loss()
            array[...] = before
            slope = (above - below) / (2 * STEP)
            assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-6, abs=1e-7)
