import numpy as np
import pytest

from rnnbench.problems.model_inputs import inputs_of, trial_feeds
from rnnops import InputError

onnx = pytest.importorskip("onnx")
SPEECH = "float[batch, time, 3] x, float[2, batch, 4] state, int32[batch] lengths"


def trials(inputs, dims=(), feeds=(), body=""):
    graph = onnx.parser.parse_graph(f"g ({inputs}) => (float[] y) {{ {body} y = Neg (x) }}")
    return list(trial_feeds(inputs_of(graph), dims, feeds))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(30.0).reshape(2, 5, 3) / 2)


@pytest.mark.parametrize(
    ("inputs", "first"),
    [
        (SPEECH, "x [1, 100, 3], state [2, 1, 4], lengths = 100"),
        ("float[seq_len, N, 3] x", "x [100, 1, 3]"),
        ("float[unk__7, 50, 3] x", "x [1, 50, 3]"),
        ("float[?, ?] x, float[2, ?, 4] state", "x [1, 100], state [2, 1, 4]"),
    ],
)
def test_the_first_guess_is_one_row_of_a_hundred_steps(inputs, first):
    feeds = trials(inputs)[0]
    assert (feeds.about, feeds.guessed) == (first, True)


def test_a_number_is_what_the_graph_tests_for():
    body = "rate = Constant <value = int64 {16000}> () is = Equal (sr, rate)"
    (feeds,) = trials("float[1, 3] x, int64 sr", body=body)
    assert (feeds.about, feeds.guessed) == ("x [1, 3], sr = 16000", True)
    assert not trials("float[1, 3] x")[0].guessed


@pytest.mark.parametrize(
    ("dims", "feeds"),
    [
        (["batch=2", " time = 5 "], []),
        (["x=2,5,3"], []),
        (["x=[2, 5, 3]", "batch=2"], []),
        (["x=2x5x3"], []),
        ([], ["x=x.npy"]),
    ],
)
def test_what_is_given_for_one_input_holds_for_all(dims, feeds):
    (only,) = trials(SPEECH, dims, [*feeds, "lengths=4"])
    assert (only.about, only.guessed) == ("x [2, 5, 3], state [2, 2, 4], lengths [2]", False)
    np.testing.assert_array_equal(only.arrays["lengths"], np.int32([4, 4]), strict=True)
    assert (only.arrays["x"][1, 4, 2] == 14.5) == bool(feeds)


@pytest.mark.parametrize(
    ("dims", "feeds", "message"),
    [
        (["batch"], [], "expected AXIS=SIZE"),
        (["batch=0"], [], "whole numbers from 1"),
        (["batch=1", "batch=2"], [], "gives batch twice"),
        (["rows=2"], [], r"the model takes x \[batch, time, 3\], state"),
        (["x=2,5,4"], [], "does not fit the model's input x"),
        (["x=2,5"], [], "does not fit the model's input x"),
        (["batch=3"], ["x=x.npy"], "or another option"),
        (["x=1,5,3"], ["x=x.npy"], "its --feed has shape"),
        (["batch=99999", "time=99999"], [], "the limit is"),
        ([], ["z=1"], "--feed names 'z'"),
        ([], ["lengths=1.5"], "does not fit the input's type, int32"),
        ([], ["x=1e300"], "does not fit the input's type, float32"),
        ([], ["x=absent.npy"], "absent.npy: No such file"),
    ],
)
def test_options_that_do_not_fit(dims, feeds, message):
    with pytest.raises(InputError, match=message):
        trials(SPEECH, dims, feeds)
