import json
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_pytest_benchmark_suite_times_only_what_is_right(tmp_path, monkeypatch):
    pytest.importorskip("pytest_benchmark")
    monkeypatch.delenv("PYTEST_XDIST_WORKER", raising=False)  # it would turn the timing off
    options = (
        "--benchmark-only --benchmark-max-time=0.01 --threads=1 --shape=gru-t3-n2-i3-h4 "
        "--impl=reference --impl=support.timed_kernels:WrongGru -p no:cacheprovider"
    )
    saved = tmp_path / "saved.json"
    finished = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "benchmarks",
            *options.split(),
            f"--benchmark-json={saved}",
        ],
        cwd=Path(__file__).parents[1],
        capture_output=True,
        text=True,
    )
    assert "1 failed, 1 passed" in finished.stdout, finished.stdout + finished.stderr
    assert [each["fullname"] for each in json.loads(saved.read_text())["benchmarks"]] == [
        "benchmarks/test_workloads.py::test_workload[gru-t3-n2-i3-h4-float32-reference-1t]"
    ]
