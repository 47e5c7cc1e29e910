import numpy as np
import pytest

import rnnops
from rnnbench.commands.model_run import with_models
from rnnbench.problems.models import ModelOptions, read_models
from rnnbench.timing.plan import Effort
from rnnbench.timing.whole_model import measure, node_calls, run_whole
from support.model_files import published
from support.sample_runs import run_of

onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxruntime")
EFFORT = Effort(threads=1)

# Nameless nodes: one in a function that is called twice, and one in a loop of three rounds.
MODEL = """
<ir_version: 9, opset_import: ["" : 18, "own" : 1]>
g (float[time, batch, 2] x) => (float[?, ?, ?, ?] a, float[?, ?, ?, ?] b, float[?, ?, ?, ?, ?] c) {
    a = own.Layer (x, A)
    turned = Transpose <perm = [1, 0, 2]> (x)
    b = own.Layer (turned, B)
    three = Constant <value = int64 {3}> ()
    c = Loop (three, "") <body = round (int64 i, bool on) => (bool still, float[?, ?, ?, ?] z) {
        still = Identity (on)
        z = RNN <hidden_size = 2> (x, A, A)
    }>
}
<domain: "own", opset_import: ["" : 18]>
Layer (x, W) => (y) { y = RNN <hidden_size = 2> (x, W, W) }
"""


@pytest.fixture
def path(tmp_path):
    model = onnx.parser.parse_model(MODEL)
    for name, value in (("A", 0.1), ("B", 0.2)):
        array = np.full((1, 2, 2), value, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    return tmp_path / "m.onnx"


def read(path, scratch, **given):
    options = ModelOptions(**given)
    return read_models([path], options, lambda _: measure(None, path, options, EFFORT, scratch))


def test_each_node_is_credited_to_its_layer(path, tmp_path):
    (record,) = with_models(run_of(), read(path, tmp_path, dim=["time=7", "batch=2"])).models
    calls = sorted((each.token, each.calls) for each in record.layers)
    assert calls == [("m.onnx:rnn:t7-n2", 1), ("m.onnx:rnn:t7-n2", 3), ("m.onnx:rnn_1:t2-n7", 1)]
    assert (record.inputs, record.guessed, record.untimed_seconds) == ("x [7, 2, 2]", False, 0)


def test_nodes_at_sizes_that_are_not_timed_still_count(path, tmp_path):
    (record,) = with_models(run_of(), read(path, tmp_path, steps=[9])).models
    assert not record.layers
    assert record.untimed_seconds > 0


def test_silero_vad_runs_without_options(tmp_path):
    models = read(published("silero-vad", "silero_vad/data/silero_vad.onnx"), tmp_path)
    (run,) = models.runs.values()
    assert (run.inputs, run.guessed) == ("input [1, 512], state [2, 1, 128], sr = 16000", True)
    assert [(each.steps, each.batch) for each in models.workloads] == [(1, 1)] * 2
    (reached,) = (each for each in models.layers if each.seen)
    assert "then_branch" in reached.name
    assert reached.sizes_from == "seen on guessed inputs"


def test_a_run_that_the_profiler_cut_short_is_left_out():
    def node(microseconds):
        shapes = {"input_type_shape": [{"float": [5, 1, 3]}]}
        return {"name": "rnnbench_node_2_kernel_time", "dur": microseconds, "args": shapes}

    run = [node(10), node(30), {"name": "model_run"}]
    (calls,) = node_calls([*run, *run, node(99)])
    assert (calls.node, calls.steps, calls.calls, calls.seconds) == (2, 5, 2, pytest.approx(4e-5))


def test_a_model_that_does_not_run_is_an_error_only_if_its_inputs_were_given(path):
    model = onnx.load(path)
    model.graph.node[1].op_type = "Unknown"
    onnx.save(model, path)
    assert "ONNX Runtime does not load it" in run_whole(path, ModelOptions(), EFFORT)
    with pytest.raises(rnnops.InputError, match=r"m\.onnx: ONNX Runtime does not load it"):
        run_whole(path, ModelOptions(dim=["time=2"]), EFFORT)
