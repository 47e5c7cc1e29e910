"""ci/gpu with no GPU: its steps on the stand-in for CuPy, and what it says to bring."""

import os
import runpy
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
# The real Python for the benchmark and its page, with a stand-in for each implementation.
PYTHON = f"""#!/bin/bash
case "$2 $3" in
  "pytest "* | "rnnbench list" | "rnnbench build" | "rnnbench conform") echo "$*"; exit 0 ;;
esac
for word in "$@"; do
  [[ $word =~ ^(cuda|torch-cuda)$ ]] && word=support.gpu_kernels:SOUND
  words+=("$word")
done
exec {sys.executable} "${{words[@]}}"
"""


def test_it_runs_to_its_page_without_msgspec(tmp_path):
    scripts = {"python": PYTHON, "compute-sanitizer": "#!/bin/sh\necho $2 $3 $4\n[ $4 = memcheck ]"}
    for name, text in scripts.items():
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    (tmp_path / "msgspec.py").write_text("raise ImportError")
    paths = [tmp_path, ROOT / "tests/support/stand_in", os.environ["PYTHONPATH"]]
    environment = os.environ | {
        "PYTHON": str(tmp_path / "python"),
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "PYTHONPATH": ":".join(map(str, paths)),
    }
    briefly = ["--shape=gru-t3-n2-i3-h4", "--max-size=10", "--processes=1", "--seconds=0"]
    command = [ROOT / "ci/gpu", tmp_path / "out", *briefly]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Passed (exit code 0)" in done.stdout, done.stdout + done.stderr
    assert "gru-t3-n2-i3-h4" in (tmp_path / "out/index.html").read_text()
    assert "ok: reference-gpu" in done.stdout
    assert "ok: memcheck" in done.stdout
    assert "FAILED: racecheck-1" in done.stdout
    assert done.returncode == 1


def test_it_says_what_to_bring(monkeypatch, capsys):
    def version(name):
        if name in ("msgspec", "proclimits"):
            raise metadata.PackageNotFoundError(name)
        return {"typer": "0.9.4", "numpy": "2.1.0"}.get(name, "99")

    monkeypatch.setattr(metadata, "version", version)
    with pytest.raises(SystemExit, match="4"):
        runpy.run_path(str(ROOT / "ci/gpu_packages.py"), run_name="__main__")
    said = capsys.readouterr().err
    assert "This Python lacks proclimits>=0.2, typer>=0.16.\n" in said
    assert "pip install --target=.gpu-packages " in said
    assert said.endswith(" 'proclimits>=0.2' 'typer>=0.16' numpy==2.1.0\n")
