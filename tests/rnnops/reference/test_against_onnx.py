"""The reference against ONNX's own node tests and against ONNX Runtime."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import rnnops
from rnnbench.peers.onnxruntime import import_onnxruntime
from support.specimens import ONNX, arguments, assert_all_close, oracle

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")


def recurrent_node_tests():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):  # from making other operators' tests
        tests = load_model_tests(kind="node")
    operators = (["RNN"], ["LSTM"], ["GRU"])
    return [each for each in tests if [n.op_type for n in each.model.graph.node] in operators]


def test_the_reference_passes_the_node_tests_of_onnx(tmp_path):
    tests = recurrent_node_tests()
    assert {each.model.graph.node[0].op_type for each in tests} == {"RNN", "LSTM", "GRU"}
    for test in tests:
        graph, ((inputs, expected),) = test.model.graph, test.data_sets
        node = graph.node[0]
        values = dict(zip((each.name for each in graph.input), inputs, strict=True))
        graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in values.items())
        onnx.save(test.model, tmp_path / "node.onnx")
        (rnn,) = rnnops.load(tmp_path / "node.onnx").values()
        batch_first = any(each.name == "layout" and each.i for each in node.attribute)
        x, _, _, _, lengths, h0, c0, _ = map(values.get, [*node.input, *[""] * 8][:8])

        y, *states = oracle(rnn, batch_first=batch_first)(x, h0, c0, lengths)

        y = y.reshape(*y.shape[:2], rnn.num_directions, -1)
        states = [each for each in states if each is not None]
        ours = (
            [y, *(s.swapaxes(0, 1) for s in states)] if batch_first else [y.swapaxes(1, 2), *states]
        )
        wanted = [array for array, name in zip(ours, node.output, strict=False) if name]
        assert_all_close(wanted, expected, 1e-6)


@pytest.mark.parametrize("states", [False, True], ids=["omitted", "states"])
@pytest.mark.parametrize("lengths", [None, (2, 5, 1)], ids=["full", "ragged"])
@pytest.mark.parametrize("name", ONNX)
def test_the_reference_agrees_with_onnx_runtime(name, lengths, states):
    rnn = ONNX[name]
    given = arguments(rnn, states=states, lengths=lengths)
    model = rnnops.to_onnx(rnn, **{key: True for key in given if key != "x"})
    theirs = import_onnxruntime().InferenceSession(model.SerializeToString()).run(None, given)
    assert_all_close([each for each in oracle(rnn)(**given) if each is not None], theirs, 1e-5)


def test_the_specimens_reach_their_clip():
    """Otherwise the comparisons of clipping would hold for a reference that ignored it."""
    for rnn in (each for each in ONNX.values() if each.cell.clip):
        unclipped, given = replace(rnn, cell=replace(rnn.cell, clip=None)), arguments(rnn)
        assert np.abs(oracle(rnn)(**given).y - oracle(unclipped)(**given).y).max() > 0.01
