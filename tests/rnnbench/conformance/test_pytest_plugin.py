import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_kernel"
PLUGIN = ("-p", "rnnbench.conformance.pytest_plugin")


def run_pytest(folder, *options):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_example_package_passes_under_xdist():
    pytest.importorskip("xdist")
    done = run_pytest(EXAMPLE, "-n", "2", "--rnn-shard", "2/4", "--rnn-seed", "3")
    assert done.returncode == 0, done.stdout
    assert " passed" in done.stdout


def test_a_wrong_kernel_fails_with_its_cause_and_a_crash_is_survived(tmp_path):
    (tmp_path / "test_kernel.py").write_text(
        "from support.unruly import ONNX_ORDER\n"
        "def test_here(assert_conforms): assert_conforms(ONNX_ORDER)\n"
        "def test_apart(assert_conforms): assert_conforms('support.unruly:CRASHES')\n"
    )
    cases = ("--rnn-case", "gru-t2n1i2h2", "--rnn-case", "lstm-t5n4i3h6-state")
    report = run_pytest(tmp_path, *PLUGIN, *cases).stdout
    assert "2 failed, 2 passed" in report
    assert "cause: matches gate order i,o,f,g" in report
    assert "died of signal 6" in report


@pytest.mark.parametrize("option", ["--rnn-shard=9/4", "--rnn-seed=-1"])
def test_a_bad_option_is_a_usage_error(tmp_path, option):
    done = run_pytest(tmp_path, *PLUGIN, option)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert "Traceback" not in done.stderr


NARROW_TEST = """
import pytest
from support import narrow

@pytest.mark.conformance(where=lambda case: case.cell == "lstm" and not case.check.trains and {})
def test_kernel(assert_conforms):
    assert_conforms(narrow.{})
"""


def test_a_refused_case_fails_if_the_nearest_claimed_one_does(tmp_path):
    (tmp_path / "test_kernel.py").write_text(NARROW_TEST.format("case.hidden == 49", "BAD_TAIL"))
    done = run_pytest(tmp_path, *PLUGIN)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "wrong, on the nearest case that it takes" in done.stdout
    assert "narrow in float32: never tested: " in done.stdout


def test_a_session_of_nothing_but_skips_fails(tmp_path):
    (tmp_path / "test_kernel.py").write_text(NARROW_TEST.format("case.hidden == 6", "ONE_SIZE"))
    done = run_pytest(tmp_path, *PLUGIN)
    assert done.returncode == pytest.ExitCode.TESTS_FAILED
    assert "too little was tested of narrow" in done.stdout
    assert run_pytest(tmp_path, *PLUGIN, "-k", "nobias").returncode == pytest.ExitCode.OK
