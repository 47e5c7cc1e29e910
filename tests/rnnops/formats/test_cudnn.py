"""The layout itself is held to MXNet's files in reference/test_against_mxnet.py."""

import numpy as np
import pytest

import rnnops
from rnnops.formats.torch import mode_of
from support.specimens import ONNX_ONLY, TORCH, arguments, assert_all_close, assert_same_rnn, oracle


@pytest.mark.parametrize("name", TORCH)
def test_round_trip(name):
    rnn = TORCH[name]
    flat = rnnops.to_cudnn(rnn)
    sizes = rnn.input_size, rnn.hidden_size, rnn.num_layers
    back = rnnops.from_cudnn(
        flat, mode_of(rnn).lower(), *sizes, rnn.num_directions == 2, rnn.projection_size
    )
    flat[:] = np.nan
    assert_all_close(oracle(back)(**arguments(rnn)), oracle(rnn)(**arguments(rnn)), 0)
    if rnn.has_bias:
        assert_same_rnn(back, rnn)


@pytest.mark.parametrize("name", ONNX_ONLY)
def test_what_cudnn_cannot_hold_is_refused(name):
    with pytest.raises(rnnops.UnsupportedError, match="cuDNN"):
        rnnops.to_cudnn(ONNX_ONLY[name])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"flat": np.zeros(107)}, r"flat has shape \(107,\); expected \(108,\)"),
        ({"flat": np.zeros((108, 1))}, r"flat has shape \(108, 1\)"),
        ({"flat": np.zeros(108, int)}, "flat has type int64"),
        ({"cell": "GRU"}, "expected one of rnn_tanh, rnn_relu, lstm, gru"),
        ({"projection_size": 2}, "projection_size is 2 for a gru cell"),
        ({"hidden_size": -4}, "hidden_size is -4"),
        ({"num_layers": 10**12}, "for these sizes"),
    ],
)
def test_a_bad_argument_is_named(changes, message):
    given = {"flat": np.zeros(108), "cell": "gru", "input_size": 3, "hidden_size": 4}
    with pytest.raises(rnnops.InputError, match=message):
        rnnops.from_cudnn(**given | changes)
