"""`run --model`, from the command line to the answer."""

import json
import subprocess
import sys

import pytest

import rnnops
from rnnbench.commands.model_run import usual_company, usual_precisions
from rnnbench.problems.models import FoundLayer, Models
from rnnops.formats.found import Use

GRU = rnnops.RNN.random(rnnops.GRUCell(), 3, 4)


def test_the_run_is_about_the_model_and_ends_with_the_answer(tmp_path):
    pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx").save(rnnops.to_onnx(GRU), tmp_path / "m.onnx")
    options = "--model m.onnx --dim steps=6 --dim batch=2 --out site"
    briefly = "--impl native --processes 1 --seconds 0 --threads 1"
    command = [sys.executable, "-m", "rnnbench", "run", *options.split(), *briefly.split()]
    said = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout
    (run,) = json.loads((tmp_path / "site/results.json").read_text())["rnnbench"]["runs"]
    assert [each["token"] for each in run["workloads"]] == ["m.onnx:gru_l0:t6-n2"]
    cases = [each["token"] for each in run["conformance"]]
    assert all("gru" in each for each in cases)
    assert any(each.startswith("m.onnx:gru_l0:gru-t6n2") for each in cases)
    answer = said.splitlines()[-1]
    assert answer.startswith("m.onnx: The recurrent layers take")
    assert "in ONNX Runtime on x [6, 2, 3]" in answer


def test_the_file_chooses_the_company_and_the_precisions():
    def of(source, **use):
        return Models([FoundLayer("m", "gru", GRU, {}, source=source, uses=(Use(**use),))])

    assert usual_company(of("PyTorch")) == ["torch-converted", "torch-frozen"]
    assert usual_company(of("ONNX")) == []
    assert usual_precisions(of("ONNX")) == ["float32"]
    assert usual_precisions(of("ONNX", is_int8=True)) == ["float32", "int8"]
