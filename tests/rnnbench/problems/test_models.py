import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rnnops
from rnnbench.problems.models import ModelOptions, listing, read_models, replay_options
from rnnbench.problems.whole_runs import NodeCalls, WholeRun
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.timing.evidence import judge
from rnnbench.workers.wire import decode_problem, encode_problem
from rnnops.formats.onnx import GraphInputs, to_node_chain
from support.model_files import (
    DARKNET,
    assert_survives_damage,
    darknet_golden,
    published,
    refused,
)
from support.specimens import assert_all_close, assert_same_rnn, oracle

onnx = pytest.importorskip("onnx")
STACK = rnnops.RNN.random(rnnops.LSTMCell(), 3, 4, 2, seed=5)
WORDS = DARKNET / "rnn_bn_wordpred.cfg"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(rnnops.to_onnx(STACK), "m.onnx")


def read(*paths, **options):
    return read_models(list(map(Path, paths)), ModelOptions(**options))


def saved(x):
    np.save("x.npy", x)
    return Path("x.npy")


def test_each_layer_is_timed_with_its_own_weights():
    workloads = read("m.onnx", "./m.onnx").workloads
    assert [each.token for each in workloads] == [
        f"m.onnx:lstm_l{layer}:t{steps}-n1" for layer in (0, 1) for steps in (1, 100)
    ]
    assert_same_rnn(workloads[2].rnn(0), rnnops.RNN(STACK.cell, STACK.weights[1:]))


def test_steps_and_batch():
    workloads = read("m.onnx", steps=[7], batch=[2, 5]).workloads
    shapes = [problem_of(each, "float32", 0).x.shape for each in workloads]
    assert shapes == [(7, 2, 3), (7, 5, 3), (7, 2, 4), (7, 5, 4)]
    assert replay_options(workloads[1].token) == [
        "--model",
        "m.onnx",
        "--steps",
        "7",
        "--batch",
        "5",
    ]


def sizes(models):
    return [(layer.sizes, layer.sizes_from) for layer in models.layers]


def test_sizes_that_the_file_fixes():
    onnx.save(to_node_chain(STACK, GraphInputs(), fixed_shape=(33, 2)), "m.onnx")
    assert sizes(read("m.onnx")) == [(((33, 2),), "in the file")] * 2
    assert sizes(read("m.onnx", batch=[5]))[0] == (((33, 5),), "given")


def test_sizes_that_a_run_shows_come_first_and_are_few():
    nodes = tuple(NodeCalls(1, steps, 2, 1, 1 / steps) for steps in range(1, 9))
    models = read_models([Path("m.onnx")], None, lambda _: WholeRun(9, 1, "", False, nodes))
    assert sizes(models) == [
        (((1, 1), (100, 1)), "assumed"),
        (((1, 2), (2, 2), (3, 2), (4, 2)), "seen in a run"),
    ]


def test_training_has_its_own_tokens_and_sizes():
    workload = read("m.onnx", train=True).workloads[0]
    assert (workload.token, workload.suite) == ("m.onnx:lstm_l0:t100-n16-train", "model training")
    assert problem_of(workload, "float32", 0).dy.shape == (100, 16, 4)
    assert replay_options(workload.token)[2:] == ["--steps", "100", "--batch", "16", "--train"]


def test_pytorchs_cells_are_timed_as_streams():
    workloads = read(published("silero-vad", "silero_vad/data/silero_vad.jit")).workloads
    assert [(each.steps, each.streaming) for each in workloads] == [(1, True)] * 2
    assert replay_options(workloads[0].token)[2:] == ["--steps", "1", "--batch", "1"]


def save_with_state(rows):
    h0 = np.random.default_rng(0).normal(size=(2, rows, 4)).astype(np.float32)
    onnx.save(rnnops.to_onnx(replace(STACK, h0=h0)), "m.onnx")


def test_a_layer_is_checked_with_its_stored_state():
    save_with_state(rows=1)
    problem = problem_of(read("m.onnx", steps=[3], batch=[2]).workloads[0], "float32", 0)
    sent = decode_problem(encode_problem(problem))
    for rnn, is_right in ((sent.rnn, True), (sent.rnn.without_initial_state(), False)):
        outputs = rnnops.compile(rnn)(sent.x, *((sent.h0, sent.c0) if is_right else ()))
        assert (judge(problem.expect(), {"outputs": outputs}).margin <= 1) == is_right


def test_a_state_with_several_rows_fixes_the_batch():
    save_with_state(rows=3)
    assert {each.batch for each in read("m.onnx").workloads} == {3}
    with pytest.raises(
        rnnops.InputError, match="'lstm_l0' stores an initial state for a batch of 3"
    ):
        read("m.onnx", batch=[2])


@pytest.mark.filterwarnings("error")
def test_a_layer_that_cannot_be_read_is_listed_and_left_out():
    model = onnx.load("m.onnx")
    model.graph.node.append(onnx.helper.make_node("AttnLSTM", ["x"], ["z"], "other", domain="own"))
    onnx.save(model, "m.onnx")
    models = read("m.onnx")
    assert list(models.omissions) == ["m.onnx:other"]
    assert listing(models)[1][-1] == [
        "m.onnx",
        "other",
        "",
        "",
        f"not timed: {models.omissions['m.onnx:other']}",
    ]
    assert len(models.workloads) == 4


def test_the_users_input_goes_to_the_layers_that_it_fits():
    x = np.arange(15).reshape(5, 3)
    models = read("m.onnx", input=saved(x))
    first, second = (problem_of(each, "float32", 0).x for each in models.workloads)
    np.testing.assert_array_equal(first, x[:, None].astype(np.float32), strict=True)
    assert second.shape == (5, 1, 4)
    assert [row[-1] for row in listing(models)[1]] == ["x.npy", "random"]


def test_darknets_layers_get_what_reaches_them():
    network, x, y = darknet_golden(WORDS.stem)
    last = read(WORDS, dialect="pjreddie", input=saved(x)).workloads[-1]
    rest = rnnops.Network((last.rnn(0), *network.layers[5:]))
    assert_all_close([oracle(rest)(problem_of(last, "float32", 0).x).y], [y], 1e-5)


def test_a_token_replays_the_options_that_it_depends_on():
    weights = Path(shutil.copy(WORDS.with_suffix(".weights"), "epoch 3:a&b"))
    models = read(WORDS, dialect="pjreddie", weights=weights, input=saved(np.eye(12)))
    assert replay_options(models.workloads[0].token)[2:] == [
        *("--dialect", "pjreddie", "--weights", weights.name, "--input", "x.npy")
    ]


def test_a_layer_that_is_repeated_in_branches_is_timed_once():
    models = read(published("silero-vad", "silero_vad/data/silero_vad.onnx"), steps=[1])
    assert [layer.is_repeat for layer in models.layers] == [False, True, False, True]
    assert len(models.workloads) == 2


def test_tanh_or_relu_is_an_option():
    torch = pytest.importorskip("torch")
    torch.save(torch.nn.RNN(2, 3).state_dict(), "m.pt")
    with refused("m.pt", "tanh or ReLU"):
        read("m.pt")
    workload = read("m.pt", nonlinearity="relu").workloads[0]
    assert workload.rnn(0).cell == rnnops.VanillaCell("relu")
    assert replay_options(workload.token)[-2:] == ["--nonlinearity", "relu"]


@pytest.mark.parametrize(
    ("paths", "options", "message"),
    [
        (["m.onnx", "other/m.onnx"], {}, "same name"),
        ([], {"steps": [3]}, "--steps is about a model file"),
        (["m.onnx"], {"steps": [3], "input": Path("x.npy")}, "leave out --steps"),
        (["m.onnx"], {"weights": Path("w")}, "--weights belongs to a Darknet .cfg"),
        (["m.onnx"], {"steps": [10**5], "batch": [10**5]}, "the limit is"),
        ([WORDS], {}, "Give --dialect"),
        ([WORDS], {"dialect": "pjreddie", "dim": ["a=1"]}, "belong to an ONNX model"),
        ([DARKNET / "activations.weights"], {"dialect": "pjreddie"}, r"cfg: it has no \[rnn\]"),
    ],
)
def test_options_that_do_not_fit(paths, options, message):
    with pytest.raises(rnnops.InputError, match=message):
        read(*paths, **options)


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (np.ones((2, 1, 9)), r"expected \(steps, batch, 3 or 4\)"),
        (np.ones((0, 3)), r"has shape \(0, 3\)"),
        (np.ones((2, 3), complex), "has type complex128"),
        (np.full((2, 3), None), "holds objects"),
        (np.full((2, 3), 1e300), "past float32's range"),
    ],
)
def test_an_input_that_will_not_do(x, cause):
    with refused("x.npy", cause):
        read("m.onnx", input=saved(x))


def test_damaged_inputs_give_nothing_but_clear_errors():
    path = saved(np.zeros((2, 1, 3), np.int8)).absolute()
    assert_survives_damage(path, lambda: read("m.onnx", input=path), 200)


def test_bench_lists_the_layers_then_checks_and_times_them():
    options = f"--model {WORDS} --dialect pjreddie --input {saved(np.eye(12))} --out out.json"
    briefly = "--impl native --processes 1 --seconds 0 --threads 1"
    command = [sys.executable, "-m", "rnnbench", "bench", *options.split(), *briefly.split()]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert (
        said.splitlines()[1].split()
        == f"{WORDS.name} darknet_0 darknet 12 to 10 12 x 1 (given) x.npy".split()
    )
    assert len(json.loads(Path("out.json").read_text())["benchmarks"]) == 3
