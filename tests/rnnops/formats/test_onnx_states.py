"""Initial states and lengths that a file fixes, as PyTorch exports them and as we do."""

from dataclasses import replace

import numpy as np
import pytest

import rnnops
from rnnbench.peers.onnxruntime import import_onnxruntime
from rnnops.formats.onnx import GraphInputs, to_node_chain
from support.specimens import assert_all_close, oracle

onnx = pytest.importorskip("onnx")
torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore")


class Model(torch.nn.Module):
    def __init__(self, start, packed):
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 4, 2, bidirectional=True)
        self.h0, self.c0 = (torch.nn.Parameter(torch.randn(4, 1, 4)) for _ in "hc")
        self.start, self.packed = start, packed

    def forward(self, x, lengths):
        state = self.start and (self.start(self.h0, x), self.start(self.c0, x))
        if not self.packed:
            return self.lstm(x, state)[0]
        x = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        return torch.nn.utils.rnn.pad_packed_sequence(self.lstm(x, state)[0])[0]


STARTS = {
    "omitted": None,
    "zeros": lambda state, x: x.new_zeros(4, x.shape[1], 4),
    "ones": lambda state, x: x.new_ones(4, x.shape[1], 4),
    "expanded": lambda state, x: state.expand(-1, x.shape[1], -1).contiguous(),
    "repeated": lambda state, x: state.repeat(1, x.shape[1], 1),
    "added": lambda state, x: state + x.new_zeros(4, x.shape[1], 4),
}


@pytest.mark.parametrize("free", [True, False], ids=["free-batch", "fixed-batch"])
@pytest.mark.parametrize("packed", [False, True], ids=["padded", "packed"])
@pytest.mark.parametrize("start", STARTS)
def test_the_state_that_pytorch_exports(start, packed, free, tmp_path):
    torch.manual_seed(0)
    model, path = Model(STARTS[start], packed), tmp_path / "model.onnx"
    axes = {"x": [0, 1], "lengths": [0]} if free else None
    example = torch.ones(2, 2, 3), torch.tensor([1, 2])
    torch.onnx.export(
        model, example, path, input_names=["x", "lengths"], dynamic_axes=axes, dynamo=False
    )
    x, lengths = torch.randn(5, 4, 3), torch.tensor([2, 5, 1, 3] if packed else [5] * 4)
    y = x.numpy()
    for rnn in rnnops.load(path).values():
        assert bool(rnn.initial_state) == (start not in ("omitted", "zeros"))
        y = oracle(rnn)(y, lengths=lengths.numpy()).y
    assert_all_close([y], [model(x, lengths).detach().numpy()], 1e-5)


def with_state(rows, layers=2):
    h0, c0 = np.random.default_rng(0).normal(size=(2, 2 * layers, rows, 4)).astype(np.float32)
    rnn = rnnops.RNN.random(rnnops.LSTMCell(), 3, 4, layers, direction="bidirectional")
    return replace(rnn, h0=h0, c0=c0)


@pytest.mark.parametrize("rows", [1, 5])
@pytest.mark.parametrize("options", [{}, {"h0": True}, {"batch_first": True}], ids=str)
def test_a_state_is_written_and_comes_back(rows, options, tmp_path):
    rnn, path = with_state(rows), tmp_path / "model.onnx"
    onnx.save(rnnops.to_onnx(rnn, **options), path)
    onnx.checker.check_model(path, full_check=True)
    batch_first = "batch_first" in options
    x = np.random.default_rng(1).normal(size=(5, 2, 3) if batch_first else (2, 5, 3)).astype("f")
    session, run = import_onnxruntime().InferenceSession(path), oracle(rnn, batch_first=batch_first)
    assert_all_close(session.run(None, {"x": x}), run(x), 1e-5)
    if "h0" in options:
        h0 = np.ones((4, 5, 4), np.float32)
        assert_all_close(session.run(None, {"x": x, "h0": h0}), run(x, h0), 1e-5)
    layers = rnnops.load(path).values()
    for name, state in rnn.initial_state.items():
        np.testing.assert_array_equal(np.concatenate([getattr(one, name) for one in layers]), state)


def test_an_exporter_with_no_place_for_a_state_refuses_it():
    with pytest.raises(rnnops.UnsupportedError, match="no place for the RNN's own h0 and c0"):
        rnnops.to_cudnn(with_state(1))
    with pytest.raises(rnnops.InputError, match="an initial state of its own"):
        to_node_chain(with_state(1), GraphInputs())
