"""What the exported models compute is held to ONNX Runtime in reference/test_against_onnx.py."""

import numpy as np
import pytest

import rnnops
from rnnbench.peers.onnxruntime import import_onnxruntime
from rnnops import RNN, DarknetCell, VanillaCell
from support.model_files import refused
from support.specimens import ONNX, PROJECTED, arguments, assert_all_close, assert_same_rnn, oracle

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
helper = onnx.helper


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def load(model, path):
    path.write_bytes(model.SerializeToString())
    return rnnops.load(path)


@pytest.mark.parametrize("name", ONNX)
def test_each_layer_comes_back_from_a_valid_file(name, path):
    rnn = ONNX[name]
    model = rnnops.to_onnx(rnn, h0=True, lengths=True)
    onnx.checker.check_model(model, full_check=True)
    for got, weights in zip(load(model, path).values(), rnn.weights, strict=True):
        layer = RNN(rnn.cell, [weights], direction=rnn.direction, reverse_cell=rnn.reverse_cell)
        assert_same_rnn(got, layer)


@pytest.mark.parametrize("name", ["gru", "lstm-stack-both"])
def test_batch_first_swaps_x_and_y(name):
    rnn = ONNX[name]
    given = arguments(rnn, states=False)
    given["x"] = given["x"].swapaxes(0, 1)
    model = rnnops.to_onnx(rnn, lengths=True, batch_first=True).SerializeToString()
    theirs = import_onnxruntime().InferenceSession(model).run(["y", "h"], given)
    assert_all_close(theirs, oracle(rnn, batch_first=True)(**given)[:2], 1e-5)


@pytest.mark.parametrize(("precision", "loaded"), [("float16", "float32"), ("float64", "float64")])
def test_other_precisions(precision, loaded, path):
    (rnn,) = load(rnnops.to_onnx(ONNX["gru"], precision=precision), path).values()
    assert_same_rnn(rnn, ONNX["gru"].map_weights(lambda array: array.astype(precision)))
    assert rnn.weights[0][0].weight_ih.dtype == loaded


@pytest.mark.parametrize(
    ("rnn", "options", "message"),
    [
        (PROJECTED["projection"], {}, "no projection"),
        (RNN.random(DarknetCell(), 2, 2), {}, "no darknet cell"),
        (RNN.random(VanillaCell("stair"), 2, 2), {}, "no stair activation"),
        (ONNX["gru"], {"c0": True}, "c0 is asked for with a gru cell"),
        (ONNX["gru"], {"precision": "int8"}, "precision is 'int8'"),
        ("model.onnx", {}, "rnn is a str"),
    ],
)
def test_what_cannot_be_exported_is_named(rnn, options, message):
    with pytest.raises(rnnops.Error, match=message):
        rnnops.to_onnx(rnn, **options)


def test_nodes_without_names_are_all_kept(path):
    model = rnnops.to_onnx(ONNX["lstm-stack-both"])
    for node in model.graph.node:
        node.name = ""
    assert list(load(model, path)) == ["lstm", "lstm_1", "lstm_2"]


def set_attribute(name, value):
    def change(graph):
        attributes = graph.node[0].attribute
        kept = [each for each in attributes if each.name != name]
        del attributes[:]
        attributes.extend([*kept, helper.make_attribute(name, value)])

    return change


def set_weight(array):
    return lambda graph: graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(array, "W_l0"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda graph: graph.node.pop(0), "no RNN, LSTM or GRU node was found"),
        (lambda graph: graph.initializer.pop(0), "'W_l0' is not stored in the file"),
        (lambda graph: graph.node[0].ClearField("input"), "lacks the input W"),
        (
            lambda graph: graph.initializer[0].dims.append(2**40),
            r"W \('W_l0'\): the tensor is damaged",
        ),
        (set_weight(np.ones((1, 16, 3), np.int8)), "W has type int8"),
        (set_weight(np.ones((16, 3), np.float32)), r"W has shape \(16, 3\)"),
        (set_attribute("hidden_size", 5), r"W has shape \(1, 16, 3\); expected \(1, 20, 3\)"),
        (set_attribute("direction", "sideways"), "direction is 'sideways'"),
        (set_attribute("activations", ["Gelu"] * 3), "the activation 'Gelu'"),
        (set_attribute("activations", ["Tanh"]), "lists 1 activations; expected 3"),
        (set_attribute("clip", -1.0), "clip is -1.0"),
        (set_attribute("clip", "high"), "clip is not of type FLOAT"),
        (set_attribute("zoneout", 0.1), "unknown attribute 'zoneout'"),
    ],
)
def test_a_model_that_cannot_be_read_is_named_with_the_cause(change, message, path):
    model = rnnops.to_onnx(ONNX["lstm"])
    change(model.graph)
    with refused(path, message):
        load(model, path)


def with_candidate(name, **parameters):
    model = rnnops.to_onnx(ONNX["gru"])
    set_attribute("activations", ["Sigmoid", name])(model.graph)
    for parameter, value in parameters.items():
        set_attribute(f"activation_{parameter}", [value])(model.graph)
    return model


def run_in_onnx_runtime(model, x):
    return import_onnxruntime().InferenceSession(model.SerializeToString()).run(["y"], {"x": x})


@pytest.mark.parametrize(
    ("name", "given"),
    [("LeakyRelu", {}), ("HardSigmoid", {}), ("Elu", {}), ("Affine", {"alpha": 0.5})],
)
def test_the_defaults_on_which_onnx_and_onnx_runtime_agree(name, given, path):
    model, x = with_candidate(name, **given), arguments(ONNX["gru"])["x"]
    (rnn,) = load(model, path).values()
    assert_all_close([oracle(rnn)(x).y], run_in_onnx_runtime(model, x), 1e-5)


def test_thresholded_relu_has_the_default_of_its_operator_and_is_written_with_it(path):
    (rnn,) = load(with_candidate("ThresholdedRelu"), path).values()
    default = onnx.defs.get_schema("ThresholdedRelu").attributes["alpha"].default_value.f
    assert rnn.cell.candidate_activation.alpha == default
    x = arguments(rnn)["x"]
    assert_all_close([oracle(rnn)(x).y], run_in_onnx_runtime(rnnops.to_onnx(rnn), x), 1e-5)


@pytest.mark.parametrize(
    ("name", "given", "missing"),
    [("Affine", {}, "alpha"), ("ScaledTanh", {}, "alpha"), ("ScaledTanh", {"alpha": 2.0}, "beta")],
)
def test_a_parameter_for_which_onnx_has_no_default_is_not_guessed(name, given, missing, path):
    with refused(path, f"its {name} activation has no activation_{missing}"):
        load(with_candidate(name, **given), path)


def test_damaged_files_give_nothing_but_clear_errors(path):
    whole = rnnops.to_onnx(ONNX["parameters-in-turn"]).SerializeToString()
    generator, refused = np.random.default_rng(0), 0
    for _ in range(1500):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[generator.integers(600, size=2)] = generator.integers(256, size=2)
        path.write_bytes(damaged.tobytes())
        try:
            rnnops.load(path)
        except rnnops.FormatError:
            refused += 1
    assert 0 < refused < 1500
