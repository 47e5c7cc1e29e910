import os
import subprocess
import sys
from pathlib import Path

import pytest

from rnnbench.files import require_writable, write_atomically
from rnnops import InputError


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    path = tmp_path / "new" / "results.json"
    write_atomically(path, "old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, "new")
    assert {each: each.read_text() for each in path.parent.iterdir()} == {path: "old"}


def test_a_full_standard_output_stops_no_file_and_leaves_the_exit_code_to_us(tmp_path):
    program = """if True:
        import pathlib
        from rnnbench.files import ExitCode, OutputFiles, write_atomically
        outputs = OutputFiles()
        with outputs.attempt(): print("Passed")
        with outputs.attempt(): write_atomically(pathlib.Path("file"), "kept")
        raise SystemExit(outputs.exit_code(ExitCode.OK))
    """
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, stdout=full)
    assert (done.returncode, (tmp_path / "file").read_text()) == (4, "kept")


def test_a_place_that_cannot_hold_the_file_is_refused(tmp_path):
    (tmp_path / "file").touch()
    require_writable(tmp_path / "not" / "yet" / "there.json")
    for path in (tmp_path, tmp_path / "file" / "results.json"):
        with pytest.raises(InputError, match="cannot write"):
            require_writable(path)
