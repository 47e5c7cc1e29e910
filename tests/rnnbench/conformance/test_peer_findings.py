"""The suite finds faults in real runtimes without being told of them."""

from pathlib import Path

import pytest

from rnnbench.conformance import default_cases, exit_code, run_suite
from rnnbench.exit_codes import ExitCode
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
