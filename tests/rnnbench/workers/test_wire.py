import pickle
from dataclasses import replace

import numpy as np
import pytest

from rnnbench.workers.wire import decode_rnn, encode_rnn
from rnnops import (
    RNN,
    Activation,
    DarknetCell,
    GRUCell,
    InputError,
    LSTMCell,
    MinGRUCell,
    VanillaCell,
)
from support.declared import Leaky, random_cell

RNNS = [
    RNN.random(LSTMCell(clip=2.0, coupled=True), 3, 4, 2, peepholes=True, projection_size=2),
    RNN.random(GRUCell(reset_after=False), 3, 4, 2, direction="reverse", bias=False, dropout=0.5),
    RNN.random(Leaky(), 8, 4, heads=2, projected=True),
    RNN.random(random_cell(5), 3, 4),
    RNN.random(MinGRUCell(), 8, 4, projected=True, bias=False),
    RNN.random(DarknetCell(shortcut=True), 3, 4),
    RNN.random(
        VanillaCell(Activation("affine", 2, 3)),
        3,
        4,
        direction="bidirectional",
        reverse_cell=VanillaCell("relu"),
    ),
]


@pytest.mark.parametrize("rnn", RNNS, ids=lambda rnn: rnn.cell.name)
def test_an_rnn_crosses_without_any_class_of_the_library(rnn):
    message = pickle.dumps(encode_rnn(rnn))
    assert b"rnnops." not in message
    back = decode_rnn(pickle.loads(message))
    assert repr(back) == repr(rnn)
    np.testing.assert_equal(vars(back.weights[-1][-1]), vars(rnn.weights[-1][-1]))


def test_an_initial_state_crosses():
    rnn = replace(RNNS[0], c0=np.arange(8.0).reshape(2, 1, 4))
    np.testing.assert_equal(decode_rnn(encode_rnn(rnn)).initial_state, {"c0": rnn.c0})


def test_a_cell_that_no_worker_could_import_is_refused():
    class Local(Leaky):
        pass

    with pytest.raises(InputError, match="cannot import the cell Local, since it is defined in a"):
        encode_rnn(RNN.random(Local(), 3, 4))
