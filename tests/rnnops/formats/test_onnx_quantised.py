"""Quantised ONNX models, against ONNX Runtime and its own quantiser."""

import numpy as np
import pytest

import rnnops
from rnnbench.peers.onnxruntime import import_onnxruntime
from support.model_files import assert_survives_damage, refused
from support.specimens import arguments, assert_all_close, oracle

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")

LSTM = rnnops.RNN.random(rnnops.LSTMCell(), 3, 4, direction="bidirectional", peepholes=True)


def run(path, x):
    return import_onnxruntime().InferenceSession(path).run(None, {"x": x})[0]


def dynamically_quantised(folder, **options):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(rnnops.to_onnx(LSTM), folder / "model.onnx", reduce_range=True, **options)
    return folder / "model.onnx"


@pytest.mark.parametrize("per_channel", [False, True])
def test_the_runtimes_quantised_lstm(per_channel, tmp_path):
    path = dynamically_quantised(tmp_path, per_channel=per_channel)
    layers = rnnops.load(path)
    ((name, rnn),) = layers.items()
    assert layers.uses[name].is_int8
    for ours, first in zip(rnn.weights[0], LSTM.weights[0], strict=True):
        for field, array in first.arrays().items():  # half a step of 7 bits
            np.testing.assert_allclose(ours.arrays()[field], array, atol=abs(array).max() / 120)
    x = arguments(rnn)["x"]
    assert_all_close([oracle(rnn)(x).y], [run(path, x)], 0.02)


def test_zero_points_of_the_runtimes_quantised_lstm_count(tmp_path):
    path = dynamically_quantised(tmp_path)
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.INT8:
            shifted = onnx.numpy_helper.to_array(tensor).astype(np.uint8) + np.uint8(100)
            tensor.CopyFrom(onnx.numpy_helper.from_array(shifted, tensor.name))
    (before,) = rnnops.load(path).values()
    del model.graph.value_info[:]
    onnx.save(model, path)
    (after,) = rnnops.load(path).values()
    np.testing.assert_array_equal(after.weights[0][1].weight_hh, before.weights[0][1].weight_hh)


def test_a_quantised_lstm_without_its_scale_or_damaged(tmp_path):
    path = dynamically_quantised(tmp_path)
    model = onnx.load(path)
    assert_survives_damage(path, lambda: rnnops.load(path), 100)
    del model.graph.node[0].input[10:]
    onnx.save(model, path)
    with refused(path, "R .*lacks its scale"):
        rnnops.load(path)


GENERATOR = np.random.default_rng(0)
STORED = {
    "R": GENERATOR.uniform(-0.5, 0.5, (1, 2, 2)).astype(np.float32),
    "floats": np.array([[[0.125, -7, 0.375], [0.9, 9, -0.4]]], np.float32),
    "signed": GENERATOR.integers(-128, 128, (1, 2, 3), np.int8),
    "unsigned": GENERATOR.integers(0, 256, (1, 2, 3), np.uint8),
    "scale": np.float32(0.01),
    "coarse": np.float32(0.05),
    "zero": np.uint8(130),
    "by_row": np.float32([0.01, 0.003]),
    "zeros": np.int8([5, -100]),
    "by_column": np.float32([0.01, 0.003, 0.02]),
    "by_block": GENERATOR.uniform(0.001, 0.01, (1, 2, 2)).astype(np.float32),
}


@pytest.mark.parametrize(
    "body",
    [
        "W = DequantizeLinear (signed, scale)",
        "W = DequantizeLinear (unsigned, scale, zero)",
        "W = com.microsoft.DequantizeLinear (unsigned, scale, zero)",
        "W = DequantizeLinear (signed, by_row, zeros)",
        "W = DequantizeLinear <axis = -1> (signed, by_column)",
        "W = DequantizeLinear <axis = 2, block_size = 2> (signed, by_block)",
        "q = QuantizeLinear (floats, coarse, zero) W = DequantizeLinear (q, coarse, zero)",
        "q = QuantizeLinear (floats, coarse) W = DequantizeLinear (q, coarse)",
        "q = QuantizeLinear (floats, by_row, zeros) W = DequantizeLinear (q, by_row, zeros)",
    ],
)
def test_weights_behind_dequantize_linear(body, tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]> '
        "g (float[T, N, 3] x) => (float[T, 1, N, 2] y) "
        f"{{ {body} y = RNN <hidden_size = 2> (x, W, R) }}"
    )
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(np.asarray(each), name) for name, each in STORED.items()
    )
    onnx.save(model, path := tmp_path / "model.onnx")
    rnn = rnnops.load(path)["rnn"]
    x = arguments(rnn)["x"] / 10
    assert_all_close([oracle(rnn)(x).y], [run(path, x)[:, 0]], 1e-5)
