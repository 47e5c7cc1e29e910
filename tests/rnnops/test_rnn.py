from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest

from rnnops import RNN, GRUCell, InputError, LSTMCell, Weights
from support.specimens import assert_same_rnn, weight_arrays

LSTM = RNN.random(LSTMCell(), 3, 4, 2)
FIRST, SECOND = (layer[0] for layer in LSTM.weights)


def test_sizes_come_from_the_weights():
    rnn = RNN.random(LSTMCell(), 3, 5, 2, direction="bidirectional", projection_size=2, bias=False)
    assert (rnn.input_size, rnn.hidden_size, rnn.state_size, rnn.output_size) == (3, 5, 2, 4)
    assert (rnn.num_layers, rnn.num_directions, rnn.reversed) == (2, 2, (False, True))
    assert (rnn.has_bias, rnn.has_peepholes, rnn.has_cell_state) == (False, False, True)
    assert rnn.weights[1][1].weight_ih.shape == (20, 4)
    assert "projection_size=2" in repr(rnn)


def test_random_weights_follow_the_seed_and_the_scale():
    assert_same_rnn(RNN.random(LSTMCell(), 3, 4, 2), LSTM)
    other = RNN.random(LSTMCell(), 3, 4, 2, seed=1, scale=3)
    assert not np.allclose(other.weights[0][0].weight_ih, 3 * FIRST.weight_ih)
    assert 1.4 < max(np.abs(array).max() for array in weight_arrays(other.weights)) <= 1.5


def test_plain_lists_will_do():
    rnn = RNN(GRUCell(), [[Weights([[0.1, 0.2]] * 3, [[0.3]] * 3)]])
    assert (rnn.input_size, rnn.hidden_size) == (2, 1)
    with pytest.raises(FrozenInstanceError):
        rnn.dropout = 0.5


def with_first(**changes):
    return {"weights": [[replace(FIRST, **changes)]]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"cell": "lstm"}, "cell is 'lstm'; expected a cell"),
        ({"cell": LSTMCell}, "expected a cell, such as"),
        ({"cell": GRUCell()}, "expected 3 equal blocks of rows"),
        ({"direction": "backward"}, "direction is 'backward'"),
        ({"direction": "bidirectional"}, "with 2 Weights in each layer"),
        ({"dropout": 1.5}, "dropout is 1.5"),
        ({"dropout": "0.5"}, "dropout is '0.5'"),
        ({"dropout": float("nan")}, "dropout is nan"),
        ({"reverse_cell": LSTMCell(gate_activation="relu")}, "expected bidirectional"),
        ({"direction": "bidirectional", "reverse_cell": LSTMCell(clip=1)}, "but for its activ"),
        ({"direction": "bidirectional", "reverse_cell": GRUCell()}, "but for its activations"),
        ({"weights": []}, "weights is empty"),
        ({"weights": [FIRST]}, "not a sequence of sequences"),
        ({"weights": [[FIRST], [FIRST]]}, r"weights\[1\]\[0\].weight_ih has shape \(16, 3\)"),
        ({"weights": [[FIRST], [replace(SECOND, peepholes=np.ones((3, 4)))]]}, "as the first"),
        (with_first(bias_hh=None), "has one bias"),
        (with_first(weight_hh=None), "weight_hh is None"),
        (with_first(weight_ih=np.ones((16, 0))), "expected a non-empty matrix"),
        (with_first(bias_ih=np.ones(4)), r"bias_ih has shape \(4,\); expected \(16,\)"),
        (with_first(bias_ih=np.ones(16, int)), "bias_ih has type int64"),
        (with_first(peepholes=np.ones(12)), r"expected \(3, 4\)"),
    ],
)
def test_a_bad_field_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        replace(LSTM, **changes)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RNN.random(GRUCell(), 3, 0), "hidden_size is 0"),
        (lambda: RNN.random(GRUCell(), 2.5, 4), "input_size is 2.5"),
        (lambda: RNN.random(GRUCell(), 3, 4, peepholes=True), "peepholes for a gru cell"),
        (lambda: RNN.random(GRUCell(), 3, 4, projection_size=2), "projection for a gru cell"),
        (lambda: Weights([[1.0], [1.0, 2.0]], [[1.0]]), "weight_ih is not an array of numbers"),
    ],
)
def test_a_bad_argument_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
