"""The PyTorch peers. Their float64 gradients are compared in the reference's tests."""

import sys
import warnings
from types import SimpleNamespace

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import rnnops
from rnnbench.peers import resolve
from rnnbench.peers.torch_cuda import forbid_tf32
from rnnbench.workers.devices import device_for
from rnnops.implementation import why_unavailable
from support.specimens import (
    COMMON,
    ONNX_ONLY,
    TORCH,
    arguments,
    assert_all_close,
    gradient_arrays,
    oracle,
    upstream_for,
    weight_arrays,
)
from support.torch_devices import needs_gpu, skip_if_gpu_lacks

pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")
each_peer = pytest.mark.parametrize(
    "spec",
    [
        "torch",
        "torch:rnnops.torch",
        pytest.param("torch-cuda", marks=needs_gpu),
        pytest.param("torch-cuda:rnnops.torch", marks=needs_gpu),
    ],
)


def compiled(rnn, spec="torch", precision="float32"):
    return rnnops.compile(rnn, resolve(spec), precision, threads=1)


@each_peer
@pytest.mark.parametrize("name", TORCH)
def test_outputs_and_gradients(name, spec):
    rnn = TORCH[name]
    run = compiled(rnn, spec)
    for given in (
        arguments(rnn, lengths=(2, 4, 1)),
        arguments(rnn, states=False, lengths=None, steps=1),
        {key: value[::-1] for key, value in arguments(rnn).items() if key != "h0"},
    ):
        expected, expected_pullback = oracle(rnn).vjp(**given)
        assert_all_close(run(**given), expected, 2e-5)
        outputs, pullback = run.vjp(**given)
        assert_all_close(outputs, expected, 2e-5)
        every = upstream_for(expected)
        for upstream in (every, every[:1]):
            got, wanted = pullback(*upstream), expected_pullback(*upstream)
            assert_all_close(gradient_arrays(got), gradient_arrays(wanted), 1e-4)


@each_peer
def test_the_timed_calls_do_all_the_work(spec):
    rnn, device = COMMON["lstm-stack-both"], device_for(resolve(spec))
    x = arguments(rnn)["x"]
    outputs, pullback = oracle(rnn).vjp(x)
    dy = upstream_for(outputs)[0]
    kernel, given = compiled(rnn, spec).kernel, device.put(x, "float32")
    for lengths in (None, np.array([2, 5, 1])):
        call = kernel.runtime_call(given, None, None, lengths)
        got = [device.fetch(each) for each in call.results(call.run())]
        assert_all_close(got, oracle(rnn)(x, lengths=lengths), 2e-5)
    train = kernel.runtime_training(given, None, None, device.put(dy, "float32"))
    expected = pullback(dy)
    for _ in range(2):
        _, dx, weights = train.results(train.run())
        got = [device.fetch(each) for each in (dx, *weight_arrays(weights))]
        assert_all_close(got, [expected.x, *weight_arrays(expected.weights)], 1e-4)


def test_only_the_stock_layers_claim_lower_precisions():
    for precision in ("bfloat16", "int8"):
        assert resolve("torch").unsupported(COMMON["gru"], precision) is None
        assert precision in resolve("torch:rnnops.torch").unsupported(COMMON["gru"], precision)
    assert "only for the GRU" in resolve("torch").unsupported(COMMON["tanh"], "int8")


def test_the_thread_ceiling_is_set_and_onednn_is_left_on():
    torch.set_num_threads(2)
    compiled(COMMON["lstm"])(np.ones((1, 1, 3)))
    assert (torch.get_num_threads(), torch.backends.mkldnn.enabled) == (1, True)


@pytest.mark.parametrize("name", ONNX_ONLY)
def test_options_that_pytorch_lacks_are_not_claimed(name):
    assert "PyTorch" in resolve("torch").unsupported(ONNX_ONLY[name], "float32")


def test_calls_that_pytorch_cannot_express_are_unsupported():
    rnn = rnnops.RNN.random(rnnops.GRUCell(), 3, 4, 2, dropout=0.5)
    run = compiled(rnn)
    with pytest.raises(rnnops.UnsupportedError, match="length 0"):
        run(**arguments(rnn, lengths=(2, 0, 1)))
    with pytest.raises(rnnops.UnsupportedError, match="no steps"):
        run(np.ones((0, 1, 3)))
    with pytest.raises(rnnops.UnsupportedError, match="dropout"):
        run.vjp(np.ones((1, 1, 3)), dropout_seed=1)


def test_a_user_s_layer_gets_the_caller_s_memory_and_no_invented_state(monkeypatch):
    class GRU(torch.nn.GRU):
        def forward(self, x, hx=None):
            assert hx is None
            return super().forward(x.zero_())

    monkeypatch.setitem(sys.modules, "careless", SimpleNamespace(GRU=GRU))
    x = np.ones((2, 1, 3), np.float32)
    compiled(COMMON["gru"], "torch:careless")(x)
    assert not x.any()
    assert "no class named LSTM" in resolve("torch:careless").unsupported(COMMON["lstm"], "float32")


def test_tf32_is_off_for_recurrent_layers():
    forbid_tf32()
    assert torch.backends.cudnn.rnn.fp32_precision == "ieee"


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_cudnn_says_what_is_missing():
    assert why_unavailable(resolve("torch-cuda")).startswith(
        ("PyTorch finds no GPU", "cupy is not")
    )


@needs_gpu
@pytest.mark.parametrize(
    ("precision", "tolerance"), [("float32", 1e-5), ("float16", 1e-2), ("bfloat16", 8e-2)]
)
def test_cuda_has_flat_weights_and_the_precision_asked_for(precision, tolerance):
    skip_if_gpu_lacks(precision)
    rnn = rnnops.RNN.random(rnnops.LSTMCell(), 256, 256, 2)
    given = arguments(rnn, lengths=None, batch=16)
    run = compiled(rnn, "torch-cuda", precision)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*single contiguous chunk")
        assert_all_close(run(**given), oracle(rnn)(**given), tolerance)
    assert resolve("torch-cuda").details()["float32 kernels"] == "cuDNN"
