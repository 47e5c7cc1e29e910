import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rnnbench import results
from support.sample_runs import run_of, timed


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


def test_the_targets_script_sets_a_runs_figures_beside_the_targets(tmp_path):
    run = run_of(
        timed("native", "a", 1.0),
        timed("native", "a", 2.0, threads=1),
        timed("torch", "a", 3.0, threads=1),
        timed("native", "a", 1.25, precision="bfloat16"),
    )
    results.save(tmp_path / "run.json", [run])
    script = Path(__file__).parents[1] / "benchmarks/targets.py"
    said = subprocess.check_output([sys.executable, script, tmp_path / "run.json"], text=True)
    assert re.search(r"latency, 2 threads: mean speed-up +3.000 +at least 2.5 +met", said)
    assert re.search(r"latency, 1 thread: mean speed-up +1.500 +at least 1.9 +MISSED", said)
    assert re.search(r"latency, 2 threads: least speed-up over our float32 +0.800 .*MISSED", said)
    assert re.search(r"sweep, 2 threads: mean speed-up +- +at least 1.8 +not measured", said)
