import pytest

from rnnbench.conformance.outcomes import Outcome
from rnnbench.timing.standings import leagues
from support.sample_runs import run_of, timed, untimed


def test_the_rival_is_each_workloads_best_peer_at_its_better_thread_count():
    (league,) = leagues(
        run_of(
            timed("native", "a", 1.0),
            timed("onnxruntime", "a", 8.0, threads=1),
            timed("onnxruntime", "a", 20.0, threads=2),
            timed("torch", "a", 9.0),
            timed("native", "b", 4.0),
            timed("onnxruntime", "b", 5.0),
            timed("torch", "b", 2.0),
        )
    )
    assert [row.best_peer for row in league.rows] == ["onnxruntime", "torch"]
    assert [row.standings["native"].speedup for row in league.rows] == [8.0, 0.5]
    assert league.rows[0].standings["onnxruntime"].measurement.threads == 1
    mean = league.means["native"]
    assert (mean.speedup, mean.least, mean.losses) == (pytest.approx(2.0), 0.5, 1)


def test_devices_and_precisions_are_never_compared():
    found = leagues(
        run_of(
            timed("onnxruntime", "a", 100.0),
            timed("cuda", "a", 1.0, None),
            timed("torch-cuda", "a", 3.0, None),
            timed("cuda", "a", 0.5, None, "bfloat16"),
        )
    )
    means = {each.title: each.means.get("cuda") for each in found}
    assert means.pop("latency, float32, GPU").speedup == pytest.approx(3.0)
    assert means == {"latency, float32, CPU": None, "latency, bfloat16, GPU": None}


def test_a_failure_keeps_its_column_and_a_refusal_does_not():
    (league,) = leagues(
        run_of(
            timed("native", "a", 1.0),
            untimed("onnxruntime", "a", Outcome.WRONG),
            untimed("torch", "a", Outcome.UNSUPPORTED),
        )
    )
    assert league.implementations == ("native", "onnxruntime")
    assert league.means == {}


def test_memory_is_shown_whichever_thread_count_is_faster():
    (league,) = leagues(
        run_of(timed("torch", "train", 1.0, threads=1), timed("torch", "train", 2.0, peak_bytes=7))
    )
    assert league.rows[0].standings["torch"].peak_bytes == 7
