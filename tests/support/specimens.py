"""Small RNNs that between them use every option, and arguments to call them with."""

import numpy as np

import rnnops
from rnnops import RNN, Activation, GRUCell, LSTMCell, VanillaCell

BOTH = {"direction": "bidirectional"}


def _small(cell, layers=1, **options):
    return RNN.random(cell, 3, 4, layers, scale=2.0, **options)


# What PyTorch, cuDNN and ONNX can all express.
COMMON = {
    "tanh": _small(VanillaCell()),
    "relu-stack-both": _small(VanillaCell("relu"), 2, **BOTH),
    "lstm": _small(LSTMCell()),
    "lstm-stack-both": _small(LSTMCell(), 3, **BOTH),
    "lstm-no-bias": _small(LSTMCell(), 2, bias=False),
    "gru": _small(GRUCell()),
    "gru-stack-both": _small(GRUCell(), 2, **BOTH),
    "gru-no-bias": _small(GRUCell(), bias=False),
}
PROJECTED = {
    "projection": _small(LSTMCell(), projection_size=2),
    "projection-stack-both": _small(LSTMCell(), 2, projection_size=3, **BOTH),
    "projection-no-bias": _small(LSTMCell(), 2, projection_size=3, bias=False),
}
ONNX_ONLY = {
    "reverse": _small(LSTMCell(), 2, direction="reverse"),
    "peepholes": _small(LSTMCell(), 2, peepholes=True, **BOTH),
    "peepholes-no-bias": _small(LSTMCell(), peepholes=True, bias=False),
    "coupled": _small(LSTMCell(coupled=True), peepholes=True),
    "lstm-clip": _small(LSTMCell(clip=0.7), peepholes=True),
    "gru-clip": _small(GRUCell(clip=0.7)),
    "vanilla-clip": _small(VanillaCell("sigmoid", clip=0.7)),
    "reset-before": _small(GRUCell(reset_after=False), 2, **BOTH),
    "reset-before-clip": _small(GRUCell(reset_after=False, clip=0.7), direction="reverse"),
    "lstm-activations": _small(
        LSTMCell(gate_activation="tanh", candidate_activation="relu", output_activation="sigmoid")
    ),
    "gru-activations": _small(GRUCell(gate_activation="tanh", candidate_activation="relu")),
    "activations-by-direction": _small(
        GRUCell(), reverse_cell=GRUCell(candidate_activation="sigmoid"), **BOTH
    ),
}
RARE_ACTIVATIONS = {
    each.kind: _small(VanillaCell(each))
    for each in (
        Activation("affine", 0.4, 0.1),
        Activation("leaky_relu", 0.3),
        Activation("thresholded_relu", 0.2),
        Activation("scaled_tanh", 1.5, 0.6),
        Activation("hard_sigmoid", 0.7, 0.4),
        Activation("elu", 0.8),
        Activation("softsign"),
        Activation("softplus"),
    )
} | {
    "parameters-in-turn": _small(
        LSTMCell(
            gate_activation=Activation("hard_sigmoid", 0.3, 0.4),
            output_activation=Activation("elu", 0.6),
        ),
        reverse_cell=LSTMCell(candidate_activation=Activation("scaled_tanh", 1.2, 0.7)),
        **BOTH,
    )
}
TORCH = COMMON | PROJECTED
ONNX = COMMON | ONNX_ONLY | RARE_ACTIVATIONS


def arguments(rnn, *, states=True, lengths=(2, 5, 1), steps=5, batch=3, dtype=np.float32, seed=1):
    """Keyword arguments for a compiled RNN."""
    generator = np.random.default_rng(seed)
    rows = (rnn.num_layers * rnn.num_directions, batch)
    shapes = {"x": (steps, batch, rnn.input_size)}
    if states:
        shapes["h0"] = (*rows, rnn.state_size)
    if states and rnn.has_cell_state:
        shapes["c0"] = (*rows, rnn.c_size)
    drawn = {name: generator.normal(size=shape).astype(dtype) for name, shape in shapes.items()}
    return drawn if lengths is None else drawn | {"lengths": np.array(lengths, np.int32)}


def upstream_for(outputs):
    generator = np.random.default_rng(2)
    return [None if each is None else generator.normal(size=each.shape) for each in outputs]


def oracle(rnn, **options):
    return rnnops.compile(rnn, "reference", "float64", **options)


def weight_arrays(weights):
    return [array for layer in weights for each in layer for array in each.arrays().values()]


def gradient_arrays(gradients):
    return [*gradients[:3], *weight_arrays(gradients.weights)]


def assert_all_close(got, expected, tolerance):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, equal_nan=False)


def assert_same_rnn(got, expected):
    assert (got.cells, got.direction) == (expected.cells, expected.direction)
    assert_all_close(weight_arrays(got.weights), weight_arrays(expected.weights), 0)
