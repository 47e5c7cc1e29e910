import numpy as np
import pytest

import rnnops
from rnnops import RNN, DarknetCell, Dense, GRUCell, LSTMCell, Network, Softmax
from rnnops.cuda import CUDA
from support.model_files import DARKNET_NAMES, darknet_golden
from support.specimens import assert_all_close, oracle

needs_gpu = pytest.mark.skipif(bool(CUDA.unavailable()), reason="there is no GPU to run on")
ON_GPU = [
    pytest.param(name, marks=needs_gpu, id=f"cuda-{name}") for name in ("cuda", "reference-gpu")
]
on_each = pytest.mark.parametrize("impl", ["reference", "native", *ON_GPU])


def draw(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


FIRST, MIDDLE = Dense(draw(4, 3), draw(4), "tanh"), Dense(draw(5, 6), draw(5))
LSTM, GRU = RNN.random(LSTMCell(), 4, 6, 2), RNN.random(GRUCell(), 5, 4)
NETWORK = Network([FIRST, LSTM, MIDDLE, GRU, Softmax(0.5, groups=2)])
X, LENGTHS = draw(6, 3, 3), [6, 0, 2]
H0, C0 = [draw(2, 3, 6), draw(1, 3, 4)], [2 * draw(2, 3, 6), None]


def flat(outputs):
    return [outputs.y, *outputs.h, *outputs.c]


def test_it_is_its_layers_one_after_another():
    lower = oracle(LSTM)(np.tanh(X.astype(float) @ FIRST.weight.T + FIRST.bias), H0[0], C0[0])
    upper = oracle(GRU)(lower.y @ MIDDLE.weight.T + MIDDLE.bias, H0[1])
    powers = np.exp(2 * upper.y).reshape(6, 3, 2, 2)
    y = (powers / powers.sum(axis=3, keepdims=True)).reshape(6, 3, 4)
    assert_all_close(flat(oracle(NETWORK)(X, H0, C0)), [y, lower.h, upper.h, lower.c, None], 1e-12)


@on_each
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_each_row_stops_at_its_length(impl):
    x = X.copy()
    x[2:, 2], x[:, 1] = np.nan, np.inf
    y, h, _ = rnnops.compile(NETWORK, impl)(x, H0, C0, LENGTHS)
    alone = oracle(NETWORK)(X[:2], H0, C0)
    assert y.dtype == np.float32
    assert not y[2:, 2].any()
    assert not y[:, 1].any()
    assert_all_close([y[:2, 2], h[1][:, 2]], [alone.y[:, 2], alone.h[1][:, 2]], 1e-5)
    np.testing.assert_array_equal(h[0][:, 1], H0[0][:, 1])


@on_each
@pytest.mark.parametrize("shape", [(0, 2, 3), (4, 0, 3)])
def test_no_steps_or_no_rows(impl, shape):
    y, h, _ = rnnops.compile(NETWORK, impl)(np.zeros(shape))
    assert (y.shape, h[0].shape) == ((*shape[:2], 4), (2, shape[1], 6))


@on_each
def test_rows_of_a_stream_are_independent(impl):
    stream = rnnops.compile(NETWORK, impl).stream(H0, C0)
    whole = oracle(NETWORK)(X, H0, C0).y
    stream(X[:3], lengths=[3, 0, 3])
    stream.reset(rows=[2])
    y = stream(np.stack([X[3:, 0], X[:3, 1], X[:3, 2]], axis=1))
    assert_all_close([y[:, 0], y[:, 1:]], [whole[3:, 0], whole[:3, 1:]], 1e-5)
    stream.reset()
    assert_all_close([stream(X)], [whole], 1e-5)


def test_a_refused_chunk_moves_no_layer_on():
    stream = oracle(NETWORK).stream([None, draw(1, 2, 4)])
    with pytest.raises(rnnops.InputError, match="a batch of 3"):
        stream(X)
    assert stream.h[0] is None


def test_batch_first_swaps_x_and_y():
    y = oracle(NETWORK, batch_first=True)(X.swapaxes(0, 1), lengths=LENGTHS).y
    assert_all_close([y.swapaxes(0, 1)], [oracle(NETWORK)(X, lengths=LENGTHS).y], 1e-14)


def test_compiling_copies_the_weights():
    dense = Dense(np.ones((1, 3), np.float32), np.zeros(1, np.float32))
    run = rnnops.compile(Network([dense]), "reference")
    dense.weight[:] = 0
    assert run(np.ones((1, 1, 3))).y == 3


def test_a_peer_runs_the_networks_whose_cells_it_has():
    pytest.importorskip("onnxruntime")
    peer = "rnnbench.peers.onnxruntime:ONNXRUNTIME"
    network, x, y = darknet_golden("lstm_bn")
    stream = rnnops.compile(network, peer).stream()
    assert_all_close([np.concatenate([stream(x[:2]), stream(x[2:])])], [y], 1e-5)
    with pytest.raises(rnnops.UnsupportedError, match="darknet"):
        rnnops.compile(Network([RNN.random(DarknetCell(), 2, 2)]), peer)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Network([LSTM, GRU]), r"layers\[1\] takes 5 inputs; expected 6"),
        (lambda: Network([MIDDLE, Softmax(groups=2)]), "cannot cut 5 into 2 groups"),
        (lambda: Network([Softmax()]), "no layer with weights"),
        (lambda: Network([np.tanh]), r"layers\[0\] is a ufunc"),
        (lambda: Dense(draw(2, 3), draw(3)), r"bias has shape \(3,\); expected \(2,\)"),
        (lambda: oracle([LSTM]), "rnn is a list"),
        (lambda: oracle(NETWORK)(X[0]), r"x has shape \(3, 3\); expected \(steps, batch, 3\)"),
        (lambda: oracle(NETWORK)(X, H0[0]), "h0 is a ndarray; expected a list of 2"),
        (lambda: oracle(NETWORK)(X, H0[:1]), "h0 has 1 entries"),
        (lambda: oracle(Network([FIRST]))(X, lengths=[7, 1, 1]), r"lengths\[0\] is 7"),
        (lambda: oracle(NETWORK).vjp(X), "no backward pass"),
        (
            lambda: oracle(Network([RNN.random(GRUCell(), 2, 2, direction="reverse")])).stream(),
            "only a forward one streams",
        ),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises(rnnops.Error, match=message):
        mistake()


@pytest.mark.parametrize("impl", ON_GPU)
@pytest.mark.parametrize("name", DARKNET_NAMES)
def test_darknet_on_a_gpu(name, impl):
    network, x, y = darknet_golden(name)
    np.testing.assert_allclose(rnnops.compile(network, impl)(x).y, y, rtol=0, atol=1e-5)


@needs_gpu
@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_cuda_arrays_stay_on_the_gpu(library):
    module = pytest.importorskip(library)
    x = module.asarray(X, **({"device": "cuda"} if library == "torch" else {}))
    run = rnnops.compile(NETWORK, "cuda")
    first = run(x, H0, C0, LENGTHS)
    got = [*flat(run(x, first.h, first.c))[:-1], run.stream(first.h, first.c)(x)]
    assert all(type(each) is type(x) and each.device == x.device for each in got)
    expected = oracle(NETWORK)(X, *oracle(NETWORK)(X, H0, C0, LENGTHS)[1:])
    on_host = [np.array(each.tolist()) for each in got]
    assert_all_close(on_host, [*flat(expected)[:-1], expected.y], 1e-5)
