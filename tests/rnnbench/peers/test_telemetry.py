"""Each test runs a fresh interpreter beside a stand-in for the part that would report home."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

SENDER = """
class Telemetry:
    def __init__(self, **settings): pass
    def send_event(self, *event): print("sent")
"""


def run_beside(stand_ins, program):
    command = [sys.executable, "-c", program]
    return subprocess.check_output(command, cwd=stand_ins, text=True).split()


@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
def test_openvino_never_reaches_its_sender(tmp_path):
    package = tmp_path / "openvino_telemetry"
    package.mkdir()
    (package / "__init__.py").write_text(SENDER)
    (package / "backend.py").write_text("backend_ga4 = None")
    assert "sent" in run_beside(tmp_path, "import openvino")
    program = "from rnnbench.peers import resolve; resolve('openvino').details()"
    assert run_beside(tmp_path, program) == []


def test_onnx_runtime_is_told_before_it_loads(tmp_path, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "0")
    (tmp_path / "onnxruntime.py").write_text(
        "import os; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    )
    assert run_beside(tmp_path, "import rnnbench.peers, onnxruntime") == ["1"]
