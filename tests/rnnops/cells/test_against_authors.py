"""The shipped declared cells against their authors' code, in float64."""

import importlib.util
import sys
from unittest import mock

import numpy as np
import pytest

from rnnops import RNN, LiGRUCell, MinGRUCell, MinLSTMCell, SLSTMCell, Weights
from support.model_files import published
from support.specimens import assert_all_close, oracle

torch = pytest.importorskip("torch")


def authors_module(distribution, file, without=()):
    """One file, since the packages' own imports need much that is not installed."""
    spec = importlib.util.spec_from_file_location("authors", published(distribution, file))
    module = importlib.util.module_from_spec(spec)
    sys.modules.update(dict.fromkeys(without, mock.Mock()), authors=module)
    try:
        spec.loader.exec_module(module)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "authors"]:
            del sys.modules[name]
        for name in without:
            del sys.modules[name]
    return module


def normal(*shape, seed=0):
    drawn = torch.randn(*shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))
    return drawn.requires_grad_()


def plain(tensor):
    return tensor.detach().numpy()


def assert_agrees(rnn, x, y):
    """In y, and in the gradient of x. Returns our outputs and gradients."""
    dy = normal(*y.shape, seed=9).detach()
    y.backward(dy)
    outputs, pullback = oracle(rnn).vjp(plain(x))
    gradients = pullback(dy.numpy())
    assert_all_close([outputs.y, gradients.x], [plain(y), x.grad.numpy()], 1e-10)
    return outputs, gradients


@pytest.mark.parametrize("heads", [1, 4])
def test_slstm(heads):
    xlstm = authors_module("xlstm", "xlstm/blocks/slstm/src/vanilla/__init__.py")
    size = 8 // heads
    x, blocks, bias = normal(7, 3, 32), normal(heads, 4 * size, size, seed=1), normal(32, seed=2)
    zeros, step = torch.zeros(4, 3, 8, dtype=torch.float64), xlstm.slstm_forward_pointwise_slstm
    history, last, _ = xlstm.slstm_forward(x, zeros, blocks, bias, step)

    def by_gate(tensor):
        return plain(tensor.reshape(heads, 4, size, size).transpose(0, 1).reshape(32, size))

    rnn = RNN(SLSTMCell(), [[Weights(None, by_gate(blocks), None, plain(bias))]], heads=heads)
    outputs, gradients = assert_agrees(rnn, x, history[0, 1:].double())
    ours = gradients.weights[0][0]
    assert_all_close(
        [outputs.c[0], ours.weight_hh, ours.bias_hh],
        [np.hstack(list(plain(last[1:]))), by_gate(blocks.grad), bias.grad.numpy()],
        1e-10,
    )


@pytest.mark.parametrize("folded", [True, False])
def test_ligru(folded):
    absent = ("speechbrain.nnet.attention", "speechbrain.utils.logger")
    speechbrain = authors_module("speechbrain", "speechbrain/nnet/RNN.py", absent)
    layer = speechbrain.LiGRU_Layer(5, 6, 1, batch_size=3).double()
    x, norm = normal(7, 3, 5), layer.norm
    layer(x.transpose(0, 1))  # gives the normalisation statistics
    y = layer.eval()(x.transpose(0, 1)).transpose(0, 1)
    scale = plain(norm.weight / (norm.running_var + norm.eps).sqrt())
    matrix = scale[:, None] * plain(layer.w.weight)
    shift = plain(norm.bias) - scale * plain(norm.running_mean)
    if folded:
        assert_agrees(RNN(LiGRUCell(), [[Weights(matrix, plain(layer.u.weight), shift)]]), x, y)
    else:
        in_front = oracle(RNN(LiGRUCell(), [[Weights(None, plain(layer.u.weight))]]))
        assert_all_close([in_front(plain(x) @ matrix.T + shift).y], [plain(y)], 1e-10)


def test_mingru():
    layer = authors_module("minGRU-pytorch", "minGRU_pytorch/minGRU.py").minGRU(5).double()
    rnn = RNN(MinGRUCell(), [[Weights(plain(layer.to_hidden_and_gate.weight), None)]])
    x = normal(7, 3, 5)
    assert_agrees(rnn, x, layer(x.transpose(0, 1)).transpose(0, 1))


@pytest.mark.parametrize("shift", [0, -200])
def test_minlstm_even_where_both_gates_underflow_in_float32(shift):
    x, bias = normal(7, 3, 12), np.repeat([0.0, shift, shift], 4)
    h, ys = torch.zeros(3, 4), []
    for n, f, i in (each.chunk(3, dim=1) for each in x + torch.from_numpy(bias)):
        candidate = torch.where(n >= 0, n + 0.5, n.sigmoid())
        h = (f.sigmoid() * h + i.sigmoid() * candidate) / (f.sigmoid() + i.sigmoid())
        ys.append(h)
    assert_agrees(RNN(MinLSTMCell(), [[Weights(None, None, bias)]]), x, torch.stack(ys))
