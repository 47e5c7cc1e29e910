"""The part of a results file that pytest-benchmark's own tools read. rnnbench never reads it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnnbench.results.machines import identity_of, titles
from rnnbench.results.records import Measurement, Run
from rnnbench.results.statistics import by_process

_FORMAT_OF = "5.1.0"  # the release of pytest-benchmark whose layout this follows


def benchmark_id(token: str, precision: str, implementation: str, threads: int | None) -> str:
    return "-".join([token, precision, implementation, *([f"{threads}t"] if threads else [])])


def pytest_benchmark_sections(runs: Sequence[Run]) -> dict[str, Any]:
    """The format has room for one machine, so it describes the last run that timed anything."""
    last = next((run for run in reversed(runs) if run.measurements), runs[-1])
    title_of = titles(map(identity_of, runs))
    here = (run for run in runs if title_of[identity_of(run)] == title_of[identity_of(last)])
    alike = [run for run in here if run.commit == last.commit]
    timed = (_benchmark(each) for run in alike for each in run.measurements if each.samples)
    machine, commit = last.machine, last.commit
    return {
        "machine_info": {
            "node": "",
            "processor": machine.cpu,
            "machine": machine.architecture,
            "python_version": machine.python,
            "system": machine.system,
            "cpu": {"brand_raw": machine.cpu, "count": machine.cpus},
        },
        "commit_info": vars(commit) if commit else {"id": "unversioned", "dirty": False},
        "benchmarks": list({each["fullname"]: each for each in timed}.values()),
        "datetime": last.started,
        "version": _FORMAT_OF,
    }


def _benchmark(measurement: Measurement) -> dict[str, Any]:
    params: dict[str, Any] = {
        "token": measurement.token,
        "precision": measurement.precision,
        "implementation": measurement.implementation,
        "threads": measurement.threads,
    }
    param = benchmark_id(**params)
    return {
        "group": f"{measurement.token} {measurement.precision}",
        "name": f"test_workload[{param}]",
        "fullname": f"benchmarks/test_workloads.py::test_workload[{param}]",
        "params": params,
        "param": param,
        "extra_info": {
            "error": measurement.error,
            "peak_bytes": measurement.peak_bytes,
            "activation_error": measurement.activation_error,
        },
        "options": {"timer": "perf_counter", "disable_gc": True, "warmup": True},
        "stats": _stats(by_process(measurement.samples)),
    }


def _stats(seconds: list[float]) -> dict[str, Any]:
    """A round is one process."""
    rounds = np.array(seconds)
    mean, stddev = rounds.mean(), rounds.std(ddof=1) if len(rounds) > 1 else 0.0
    q1, median, q3 = np.quantile(rounds, [0.25, 0.5, 0.75])
    reach = 1.5 * (q3 - q1)
    usual = rounds[(q1 - reach <= rounds) & (rounds <= q3 + reach)]
    iqr_outliers = len(rounds) - len(usual)
    stddev_outliers = int((abs(rounds - mean) > stddev).sum())
    return {
        "min": rounds.min(),
        "max": rounds.max(),
        "mean": mean,
        "stddev": stddev,
        "rounds": len(rounds),
        "median": median,
        "iqr": q3 - q1,
        "q1": q1,
        "q3": q3,
        "iqr_outliers": iqr_outliers,
        "stddev_outliers": stddev_outliers,
        "outliers": f"{stddev_outliers};{iqr_outliers}",
        "ld15iqr": usual.min(),
        "hd15iqr": usual.max(),
        "ops": 1 / mean,
        "total": rounds.sum(),
        "iterations": 1,
        "data": seconds,
    }
