"""The suite finds faults in real runtimes without being told of them."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Case, default_cases, exit_code, run_suite
from rnnbench.exit_codes import ExitCode
from rnnbench.problems.case_arrays import problems_of
from rnnbench.workers.worker import Contestant

ROOT = Path(__file__).parents[3]


def test_the_evaluator_of_onnx_ignores_options_and_its_known_failures_cover_that():
    pytest.importorskip("onnx")
    cases = [case for case in default_cases(max_size=5000) if len(case.options()) == 2]
    known = ROOT / "ci" / "known-failures"
    results = run_suite([Contestant("onnx-reference")], cases=cases, known_failures=known)
    assert {each.diagnosis for each in results} >= {
        "the lengths have no effect",
        "clip has no effect",
        "coupling the gates has no effect",
        "the choice of activations has no effect",
    }
    assert exit_code(results) is ExitCode.OK


def test_the_batch_major_example_keeps_the_meaning_of_a_model():
    evaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator
    batch_major = runpy.run_path(str(ROOT / "examples" / "onnx_batch_major.py"))["batch_major"]
    (problem,) = problems_of(Case.parse("gru-t5n4i3h6-l2"), "float32")
    model = batch_major(rnnops.to_onnx(problem.rnn))
    assert "layout" in str(model)
    y, h = evaluator(model).run(None, {"x": problem.x})
    want, _ = problem.solve()
    np.testing.assert_allclose(y, want.y, atol=1e-5)
    np.testing.assert_allclose(h, want.h, atol=1e-5)
