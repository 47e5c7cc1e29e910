"""The example package, as its author would run it: from its own folder."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_cell"


def run(*command):
    done = subprocess.run(
        [sys.executable, "-m", *command], cwd=EXAMPLE, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_its_own_tests_pass():
    report = run("pytest", "-v", "-p", "no:cacheprovider", "--rnn-shard", "1/4")
    assert "test_the_step_is_the_papers_equation PASSED" in report
    assert report.count("conform[indrnn-") > 10
    assert "SKIPPED" not in report


def test_its_settings_give_the_commands_its_cell():
    assert "1 passed" in run("rnnbench", "conform", "--case", "indrnn-t5n4i3h6-state-grad")
