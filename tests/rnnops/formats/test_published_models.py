"""Trained models, as their makers ship them on PyPI."""

import numpy as np
import pytest

import rnnops
from rnnbench.peers.onnxruntime import import_onnxruntime
from support.model_files import published, refused
from support.specimens import arguments, assert_all_close, assert_same_rnn

onnx = pytest.importorskip("onnx")
torch = pytest.importorskip("torch")
pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("error:.*cannot be read")
each_impl = pytest.mark.parametrize("impl", ["reference", "native"])


def silero(name):
    return published("silero-vad", f"silero_vad/data/silero_vad{name}")


def lstms(graph, outer=()):
    """Each LSTM node, with the graphs whose names it can see."""
    for node in graph.node:
        if node.op_type == "LSTM":
            yield node, (*outer, graph)
        for branch in (each.g for each in node.attribute if each.HasField("g")):
            yield from lstms(branch, (*outer, graph))


def cut_out(model, node, graphs):
    """A model of the node and of all that makes its weights, for ONNX Runtime to evaluate."""
    needed, nodes = set(node.input[1:4]), [node]
    for each in reversed([each for graph in graphs for each in graph.node]):
        if needed & set(each.output):
            needed |= set(each.input)
            nodes.insert(0, each)
    stored = [each for graph in graphs for each in graph.initializer if each.name in needed]
    inputs, outputs = (
        [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names]
        for names in ([node.input[0], *node.input[5:7]], node.output)
    )
    graph = onnx.helper.make_graph(nodes, "part", inputs, outputs, stored)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=8)


@each_impl
@pytest.mark.parametrize(("name", "count"), [("_16k_sequence", 1), ("", 4), ("_16k_op15", 2)])
def test_silero_vad_agrees_with_onnx_runtime_on_each_node(name, count, impl):
    model, layers = onnx.load(silero(f"{name}.onnx")), rnnops.load(silero(f"{name}.onnx"))
    assert (len(layers), layers.unread) == (count, {})
    for node, graphs in lstms(model.graph):
        part, rnn = cut_out(model, node, graphs), layers.pop(node.name)
        given = arguments(rnn, lengths=None, steps=20, batch=2)
        feed = {
            each.name: array for each, array in zip(part.graph.input, given.values(), strict=True)
        }
        y, h, c = import_onnxruntime().InferenceSession(part.SerializeToString()).run(None, feed)
        assert_all_close(rnnops.compile(rnn, impl)(**given), [y[:, 0], h, c], 1e-4)
    assert not layers


def test_silero_vads_spelled_out_cell_is_said_to_be_no_node():
    with refused(silero("_op18_ifless.onnx"), "no RNN, LSTM or GRU node was found"):
        rnnops.load(silero("_op18_ifless.onnx"))


@each_impl
def test_silero_vads_safetensors_agree_with_pytorchs_cell(impl):
    file = silero("_16k.safetensors")
    model = torch.nn.ModuleDict({"lstm_cell": torch.nn.LSTMCell(128, 128)}).requires_grad_(False)
    state = pytest.importorskip("safetensors.torch").load_file(file)
    assert not model.load_state_dict(state, strict=False).missing_keys
    rnn = rnnops.load(file)["lstm_cell"]
    x, last = arguments(rnn, steps=20)["x"], None
    for step in torch.from_numpy(x):
        last = model.lstm_cell(step, last)
    assert_all_close(rnnops.compile(rnn, impl)(x)[1:], [each[None].numpy() for each in last], 1e-4)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_silero_vads_torchscript_has_the_weights_that_pytorch_finds():
    layers = rnnops.load(silero(".jit"))
    expected = rnnops.from_state_dict(torch.jit.load(silero(".jit")).state_dict())
    assert list(layers) == list(expected) == ["_model.decoder.rnn", "_model_8k.decoder.rnn"]
    for name, rnn in layers.items():
        assert_same_rnn(rnn, expected[name])


@each_impl
def test_resemblyzer_agrees_with_pytorch(impl):
    file = published("resemblyzer", "resemblyzer/pretrained.pt")
    model = torch.nn.ModuleDict({"lstm": torch.nn.LSTM(40, 256, 3)}).requires_grad_(False)
    state = torch.load(file, map_location="cpu", weights_only=True)["model_state"]
    assert not model.load_state_dict(state, strict=False).missing_keys
    x = np.random.default_rng(0).exponential(0.01, (20, 2, 40)).astype(np.float32)  # as mel power
    y, (h, c) = model.lstm(torch.from_numpy(x))
    ours = rnnops.compile(rnnops.load(file)["model_state.lstm"], impl)(x)
    assert_all_close(ours, [y.numpy(), h.numpy(), c.numpy()], 1e-4)
