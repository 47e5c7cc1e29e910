"""ci/matrix, over a noxfile of the test's own."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("nox")

NOXFILE = """
import nox
nox.options.sessions = ["plain"]
nox.options.default_venv_backend = "none"
nox.session(name="plain")(lambda session: None)
nox.session(name="absent", tags=["x86", "gpu"])(lambda session: session.skip("no compiler"))
nox.session(name="timing", tags=["manual"])(lambda session: None)
"""


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "ci").mkdir()
    script = shutil.copy(Path(__file__).parents[2] / "ci/matrix", tmp_path / "ci")
    (tmp_path / "noxfile.py").write_text(NOXFILE)
    (tmp_path / "ci/nox").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m nox "$@"')
    (tmp_path / "ci/nox").chmod(0o755)

    def run(*arguments, gpu=""):
        command, environment = (
            [sys.executable, script, *arguments],
            os.environ | {"GPU_RUNNER": gpu},
        )
        return subprocess.run(command, capture_output=True, text=True, env=environment)

    return run


def test_sessions_join_by_themselves_as_their_tags_allow(matrix):
    def listed(gpu):
        return {
            (row["session"], row["machine"]) for row in json.loads(matrix("list", gpu=gpu).stdout)
        }

    usual = {("plain", "x86"), ("plain", "arm"), ("absent", "x86")}
    assert listed("") == usual
    assert listed("big") == usual | {("absent", "gpu")}


def test_a_session_that_was_skipped_or_never_ran_fails(matrix):
    rows = json.loads(matrix("list").stdout)
    assert matrix("run", "x86", "plain").returncode == 0
    assert matrix("run", "x86", "absent").returncode == 1
    done = matrix("verify", json.dumps(rows))
    assert done.returncode == 1
    assert "| `plain` | arm | did not run |\n| `absent` | x86 | skipped |" in done.stdout
    assert matrix("verify", json.dumps(rows[:1])).returncode == 0
    assert matrix("verify", "").returncode == 1


def test_here_runs_every_row_and_those_that_need_the_machine_last(matrix, tmp_path):
    first = 'import nox\nnox.session(name="big", tags=["alone"])(lambda session: None)'
    (tmp_path / "noxfile.py").write_text(first + NOXFILE.replace('"x86", ', ""))
    done = matrix("here")
    assert done.returncode == 1
    assert [done.stdout.count(each) for each in ("| success |", "| skipped |")] == [2, 1]
    assert "no compiler" in done.stdout
    reports = sorted(tmp_path.glob("reports/local/matrix/*"), key=lambda path: path.stat().st_mtime)
    assert reports[-1].name.endswith("-big.json")


@pytest.mark.parametrize("failing", ["run_install", "run"])
def test_a_session_that_runs_alone_must_both_install_and_run(matrix, tmp_path, failing):
    session = f'nox.session(name="big", tags=["alone"])(lambda session: session.{failing}("false"))'
    (tmp_path / "noxfile.py").write_text(NOXFILE + session)
    assert "| `big` | x86 | failed |" in matrix("here").stdout.replace("arm", "x86")


def test_here_runs_one_session_in_place_of_the_variants(matrix, tmp_path):
    (tmp_path / "noxfile.py").write_text(
        NOXFILE.replace('"x86", "gpu"', '"variant"').replace("manual", "here")
    )
    assert {row["session"] for row in json.loads(matrix("list").stdout)} == {"plain", "absent"}
    done = matrix("here")
    assert (done.returncode, "| `timing` |" in done.stdout) == (0, True)
