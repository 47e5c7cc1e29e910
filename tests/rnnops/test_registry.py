import subprocess
import sys

import pytest

from rnnops import InputError, UnavailableError
from rnnops.errors import import_extra
from rnnops.reference import REFERENCE
from rnnops.registry import ENTRY_POINT_GROUP, find, registered


@pytest.mark.parametrize(
    "impl", ["reference", "rnnops.reference:REFERENCE", "rnnops.reference:Reference", REFERENCE]
)
def test_every_way_to_name_an_implementation(impl):
    assert find(impl) == REFERENCE


def test_a_plug_in_adds_a_name_but_cannot_take_one(tmp_path, monkeypatch):
    metadata = tmp_path / "kernels-1.0.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: kernels\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        f"[{ENTRY_POINT_GROUP}]\nmine = rnnops.reference:REFERENCE\nnative = kernels:NATIVE\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert find("mine") is REFERENCE
    assert registered()["native"] == "rnnops.cpu:NATIVE"


@pytest.mark.parametrize(
    ("impl", "error", "message"),
    [
        (
            "nativ",
            InputError,
            "impl is 'nativ'; expected MODULE:OBJECT or one of reference, native",
        ),
        ("no_such_module:KERNEL", UnavailableError, "No module named 'no_such_module'"),
        ("rnnops:KERNEL", UnavailableError, "has no attribute 'KERNEL'"),
        ("math:pi", InputError, "it lacks name, unsupported, prepare"),
        (None, InputError, "is no Implementation"),
    ],
)
def test_a_bad_name_gets_one_clear_error(impl, error, message):
    with pytest.raises(error, match=message):
        find(impl)


def test_a_missing_extra_comes_with_its_install_command():
    with pytest.raises(UnavailableError, match=r'pip install "\.\[onnx\]"'):
        import_extra("no_such_module", "onnx")


def test_importing_the_library_and_the_peers_loads_no_framework():
    program = (
        "import sys, rnnops, rnnbench.peers as peers\n"
        "[peers.resolve(name) for name in peers.TARGETS]\n"
        "print(*{'torch', 'onnx', 'onnxruntime', 'openvino', 'cupy', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []
