"""The peers that read ONNX."""

import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import rnnops
from rnnbench.peers import onnxruntime, resolve
from rnnbench.peers.onnxruntime import _refusal
from rnnops.implementation import why_unavailable
from rnnops.resources import allowed_cpus
from support.specimens import COMMON, ONNX, PROJECTED, arguments, assert_all_close, oracle

onnx = pytest.importorskip("onnx")
RUNTIMES = ["onnxruntime", "openvino", "onnx:onnxruntime.backend"]


def compiled(rnn, spec, threads=1):
    if reason := why_unavailable(resolve(spec)):
        pytest.skip(reason)
    return rnnops.compile(rnn, resolve(spec), threads=threads)


@pytest.mark.parametrize("spec", RUNTIMES)
@pytest.mark.parametrize("name", COMMON)
def test_one_kernel_takes_any_arguments_and_keeps_its_results_apart(name, spec):
    rnn = COMMON[name]
    run = compiled(rnn, spec)
    calls = [
        arguments(rnn),
        arguments(rnn, seed=5),
        arguments(rnn, states=False, lengths=None, steps=2, batch=1),
        {key: value[::-1] for key, value in arguments(rnn).items() if key != "h0"},
    ]
    for given, outputs in [(each, run(**each)) for each in calls]:
        assert_all_close(outputs, oracle(rnn)(**given), 1e-5)


@pytest.mark.parametrize("spec", ["onnx-reference", "openvino-dynamic"])
def test_the_other_settings_compute_a_plain_call(spec):
    rnn = COMMON["lstm-stack-both"]
    given = arguments(rnn, lengths=None)
    assert_all_close(compiled(rnn, spec)(**given), oracle(rnn)(**given), 1e-5)


@pytest.mark.parametrize("spec", RUNTIMES)
@pytest.mark.parametrize("lengths", [None, (2, 5, 1)])
def test_the_timed_call_reads_its_arrays_anew_every_time(spec, lengths):
    rnn = COMMON["lstm-stack-both"]
    given = arguments(rnn, lengths=lengths)
    x, h0, c0 = (given[name].astype(np.float32) for name in ("x", "h0", "c0"))
    call = compiled(rnn, spec).kernel.runtime_call(x, h0, c0, given.get("lengths"))
    for changed in (x, h0, c0):
        changed *= -0.5
        expected = oracle(rnn)(x, h0, c0, given.get("lengths"))
        assert_all_close(call.results(call.run()), expected, 1e-5)


@pytest.mark.parametrize(
    ("machine", "flags", "reduced"),
    [
        ("x86_64", "avx2", True),
        ("x86_64", "avx2 avx512f", True),
        ("x86_64", "avx2 avx512f avx512_vnni", False),
        ("x86_64", "avx2 avx_vnni", False),
        ("aarch64", "asimd", False),
    ],
)
def test_weights_have_seven_bits_where_the_runtimes_sums_would_saturate(
    monkeypatch, machine, flags, reduced
):
    pytest.importorskip("onnxruntime.quantization")
    monkeypatch.setattr(onnxruntime, "cpu_identity", flags.split)
    monkeypatch.setattr(onnxruntime, "platform", SimpleNamespace(machine=lambda: machine))
    stored = onnxruntime.quantized(rnnops.to_onnx(COMMON["lstm"])).graph.initializer
    arrays = [each for each in map(onnx.numpy_helper.to_array, stored) if each.dtype == np.int8]
    assert max(np.abs(each).max() for each in arrays) == (64 if reduced else 127)


@pytest.mark.parametrize("spec", ["onnxruntime", "openvino"])
def test_float32_is_float32_where_bfloat16_would_show(spec):
    rnn = rnnops.RNN.random(rnnops.LSTMCell(), 128, 128)
    given = arguments(rnn, lengths=None)
    assert_all_close(compiled(rnn, spec)(**given), oracle(rnn)(**given), 1e-5)


@pytest.mark.parametrize("threads", [1, 2])
def test_the_runtimes_get_the_thread_ceiling(threads):
    rnn = COMMON["gru"]
    model = rnnops.to_onnx(rnn)
    session = compiled(rnn, "onnxruntime", threads).kernel.load(model).func.__self__
    assert session.get_session_options().intra_op_num_threads == threads
    network = compiled(rnn, "openvino", threads).kernel._compile(model)
    assert network.get_property("INFERENCE_NUM_THREADS") == min(threads, len(allowed_cpus()))


def test_a_backend_sees_the_call_as_it_was_made_and_its_answer_is_not_repaired(monkeypatch):
    seen = []

    def prepare(model):
        def run(inputs):
            seen.append((list(model.graph.node[0].input), inputs[-1].tolist()))
            return [np.full((5, 1, 3, 4), 7.0), np.full((1, 3, 4), np.nan)]

        return SimpleNamespace(run=run)

    monkeypatch.setitem(sys.modules, "careless", SimpleNamespace(prepare=prepare))
    rnn = COMMON["gru-no-bias"]
    y, h, _ = compiled(rnn, "onnx:careless")(**arguments(rnn, states=False, lengths=(0, 5, 1)))
    assert seen == [(["x", "W_l0", "R_l0", "", "lengths"], [0, 5, 1])]
    assert (y == 7).all()
    assert np.isnan(h).all()


@pytest.mark.parametrize(
    ("spec", "rnn", "precision", "reason"),
    [
        ("onnxruntime", PROJECTED["projection"], "float32", "no projection"),
        ("onnxruntime", COMMON["gru"], "float16", "not float16"),
        ("openvino", ONNX["elu"], "float32", "refuses the elu activation"),
        ("onnx:some.backend", COMMON["gru"], "int8", "not int8"),
    ],
)
def test_what_is_not_claimed_has_a_reason(spec, rnn, precision, reason):
    assert reason in resolve(spec).unsupported(rnn, precision)


def test_onnx_runtime_is_asked_what_it_refuses():
    pytest.importorskip("onnxruntime")
    peer = resolve("onnxruntime")
    assert _refusal(rnnops.LSTMCell(), "float32") is None
    assert re.fullmatch(r"refused: [^/]*layout[^/]*", peer.details()["layout=1"])
    for name in ("tanh", "lstm", "gru"):
        assert re.fullmatch("float64 is refused: [^/]+", peer.unsupported(COMMON[name], "float64"))


def test_options_that_a_runtime_accepts_are_claimed_whatever_it_does_with_them():
    for name in ("peepholes", "coupled", "activations-by-direction"):
        assert resolve("openvino").unsupported(ONNX[name], "float32") is None
