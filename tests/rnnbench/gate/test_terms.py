"""From the two sides' settings, the command line and the trailers to the terms of a run."""

import pytest
from typer.testing import CliRunner

import rnnops
from rnnbench.cli import app
from rnnbench.gate.sides import Side
from rnnbench.gate.terms import settle
from rnnops.formats.torch import named_arrays
from support.user_repository import GRU, LSTM

STRICT = f"""
impl = ["a:K", "b:K"]
precision = ["float32", "int8"]
shape = ["{GRU}", "{LSTM}"]
source = ["a", "b"]
floor = 1
error-rate = 0.5
budget = 500
timeout = 10
always-time = true
"""
EASY = f"""
impl = "a:K"
precision = "int8"
shape = "{GRU}"
source = "a"
floor = 90
max-size = 5
accept = ["settings please", "* always"]
"""


@pytest.fixture
def terms(tmp_path, monkeypatch):
    def settled(before, after, *options, trailers=()):
        sides = [Side(name, tmp_path / name, tmp_path / name, None) for name in ("base", "head")]
        for side, text in zip(sides, (before, after), strict=True):
            side.tree.mkdir(exist_ok=True)
            (side.tree / "pyproject.toml").write_text(f"[tool.rnnbench.gate]\n{text}")
        found = []

        def run_gate(request, keep):
            found.append(settle(request, *sides, trailers))
            return []

        monkeypatch.chdir(sides[1].tree)
        monkeypatch.setattr("rnnbench.commands.gate.run_gate", run_gate)
        CliRunner().invoke(app, ["gate", "--base", "main", *options], catch_exceptions=False)
        return found[0]

    return settled


@pytest.mark.parametrize(("before", "after"), [(STRICT, EASY), (EASY, STRICT)])
def test_the_stricter_of_each_setting_governs(terms, before, after):
    found = terms(before, after)
    request = found.governing
    assert {each.token for each in request.programme.workloads} == {GRU, LSTM}
    lists = (request.impls, request.precisions, request.sources)
    assert list(map(sorted, lists)) == [["a:K", "b:K"], ["float32", "int8"], ["a", "b"]]
    assert (request.floor, request.error_rate) == (0.01, 0.005)
    assert (request.budget, request.timeout, request.max_size) == (500, 10, None)
    assert (request.always_time, found.acceptances) == (True, ())
    assert "pyproject.toml: floor" in found.changes
    assert bool(found.notes) is (after == EASY)


def test_a_setting_that_is_neither_easier_nor_stricter_is_bases(terms):
    request = terms(STRICT, STRICT + "seed = 1\nthreads = 2").governing
    assert (request.seed, request.threads) == (0, 1)


def test_naming_a_shape_does_not_drop_the_usual_workloads(terms):
    tokens = [each.token for each in terms("", EASY).governing.programme.workloads]
    assert {GRU, "lstm-t100-n1-i64-h64"} <= {*tokens}


def test_a_model_that_head_drops_is_read_from_bases_copy(terms, tmp_path):
    tensors = pytest.importorskip("safetensors.numpy")
    (tmp_path / "base").mkdir()
    weights = rnnops.RNN.random(rnnops.GRUCell(), 3, 4).weights
    tensors.save_file(dict(named_arrays(weights)), tmp_path / "base/m.safetensors")
    found = terms(STRICT + 'model = "m.safetensors"\nsteps = 2\nknown-failures = "k"', STRICT)
    assert [
        each.steps for each in found.governing.programme.workloads if each.suite == "model"
    ] == [2]
    assert "pyproject.toml: known-failures" in found.changes


def test_the_command_line_stands(terms):
    request = terms(STRICT, STRICT, "--floor", "30", "--impl", "c:K").governing
    assert (request.floor, request.impls) == (0.3, ["c:K"])


@pytest.mark.parametrize(("word", "size"), [("floor", None), ("settings", 5), ("suite", 5)])
def test_a_trailer_accepts_one_setting_or_all(terms, word, size):
    found = terms(STRICT, EASY, trailers=[f"{word} the runner is noisy"])
    assert (found.governing.floor, found.governing.max_size) == (0.9, size)
    assert "pyproject.toml: floor, accepted" in found.changes
    assert f"Head's floor governs. Accepted: {word} the runner is noisy" in found.notes
