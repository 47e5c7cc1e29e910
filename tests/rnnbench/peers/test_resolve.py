import tomllib
from pathlib import Path

import pytest

import rnnops
from rnnbench.peers import PEERS, TARGETS, availability, resolve
from rnnops.implementation import device_of, why_unavailable
from rnnops.reference import REFERENCE
from rnnops.registry import ENTRY_POINT_GROUP
from support.specimens import COMMON


def test_the_entry_points_mirror_the_table():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    assert project["entry-points"][ENTRY_POINT_GROUP] == TARGETS
    assert set(PEERS) <= set(TARGETS)


@pytest.mark.parametrize("spec", [*TARGETS, "onnx:a.b", "torch:a.b", "torch-cuda:a.b"])
def test_a_peer_goes_by_the_name_that_chose_it(spec):
    assert resolve(spec).name == spec
    assert device_of(resolve(spec)) == ("cuda" if "cuda" in spec else "cpu")


def test_the_library_s_names_work_too():
    assert resolve("reference") is resolve("rnnops.reference:REFERENCE") is REFERENCE


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("tourch", "impl is 'tourch'; expected MODULE:OBJECT, onnx:MODULE, .*onnxruntime"),
        ("onnx:", "expected a module's name after onnx:"),
        ("torch:my/layers.py", "expected a module's name after torch:"),
    ],
)
def test_a_bad_name_is_refused(spec, message):
    with pytest.raises(rnnops.InputError, match=message):
        resolve(spec)


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("onnx:no_such_module", "no_such_module cannot be imported"),
        ("onnx:math", r"math has no prepare\(model\)"),
        ("torch:no_such_module", "no_such_module cannot be imported"),
        ("torch:math", "math has no class named LSTM, GRU or RNN"),
    ],
)
def test_a_module_that_will_not_do_says_why(spec, reason):
    pytest.importorskip(spec.partition(":")[0])
    with pytest.raises(rnnops.UnavailableError, match=reason):
        rnnops.compile(COMMON["gru"], resolve(spec))


@pytest.mark.parametrize("name", TARGETS)
def test_a_missing_peer_comes_with_its_install_command(name, monkeypatch):
    monkeypatch.setattr(availability, "find_spec", lambda package: None)
    assert "pip install" in why_unavailable(resolve(name))
