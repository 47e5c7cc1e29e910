import numpy as np

from rnnops import LSTMCell, Weights
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights


def test_onnx_stacks_input_output_forget_candidate():
    i, f, g, o = range(4)
    rows, projection = np.array([[i], [f], [g], [o]]), np.ones((1, 1))
    own = Weights(rows, rows, peepholes=np.array([[i], [f], [o]]), projection=projection)
    theirs = reorder_weights(own, LSTMCell(), OWN, GATE_ORDERS["ONNX"])
    assert theirs.weight_ih.ravel().tolist() == [i, o, f, g]
    assert theirs.peepholes.ravel().tolist() == [i, o, f]
    assert theirs.projection is projection
