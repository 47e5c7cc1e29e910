from dataclasses import replace

import pytest

from rnnbench.report.speed import trades
from rnnbench.results.outcomes import Outcome
from rnnbench.results.standings import Decision, ragged_over_full, rankings, thread_ceilings
from support.sample_runs import run_of, timed, untimed


def test_the_rival_is_each_workloads_best_peer_at_its_better_thread_count():
    (ranking,) = rankings(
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
    assert [row.best_peer for row in ranking.rows] == ["onnxruntime", "torch"]
    assert [row.standings["native"].speedup for row in ranking.rows] == [8.0, 0.5]
    assert ranking.rows[0].standings["onnxruntime"].measurement.threads == 1
    mean = ranking.means["native"]
    assert (mean.speedup, mean.least, mean.losses) == (pytest.approx(2.0), 0.5, 1)


def test_a_workload_is_won_or_lost_only_if_its_whole_interval_says_so():
    scattered = {"samples": ((0.5,), (1.0,), (1.9,))}
    ours = {"a": {}, "b": scattered, "c": {}, "d": scattered, "e": {"samples": ((1.0,),)}}
    theirs = {"a": 1.1, "b": 1.5, "c": 0.9, "d": 0.7, "e": 9}
    times = (timed("native", token, 1, **fields) for token, fields in ours.items())
    (ranking,) = rankings(run_of(*times, *(timed("torch", *each) for each in theirs.items())))
    win, loss, close = Decision
    assert [e.standings["native"].decision for e in ranking.rows] == [
        win,
        close,
        loss,
        close,
        close,
    ]
    mean = ranking.means["native"]
    assert (mean.wins, mean.losses, mean.too_close) == (1, 1, 3)


def test_devices_and_precisions_are_never_compared():
    found = rankings(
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


def test_int16_stands_beside_the_peers_float32_and_says_so():
    lacking = untimed("onnxruntime", "a", Outcome.UNSUPPORTED)
    run = run_of(
        timed("native", "a", 2.0),
        timed("onnxruntime", "a", 3.0),
        *(timed("native", "a", 1.0, precision=each) for each in ("int16", "int8")),
        *(replace(lacking, precision=each) for each in ("int16", "int8")),
    )
    means = {each.title: each.means.get("native") for each in rankings(run)}
    assert means["latency, int16 beside peers in float32, CPU"].speedup == pytest.approx(3.0)
    assert means["latency, int8, CPU"] is None
    (held,) = trades(run)
    assert [each.implementation for each in held.trades if each.precision == "int16"] == ["native"]


def test_peers_alone_make_no_int16_ranking():
    refusals = (untimed(name, "a", Outcome.UNSUPPORTED) for name in ("native", "torch"))
    run = run_of(timed("torch", "a", 3.0), *(replace(each, precision="int16") for each in refusals))
    assert [each.precision for each in rankings(run)] == ["float32"]


def test_a_failure_keeps_its_column_and_a_refusal_does_not():
    (ranking,) = rankings(
        run_of(
            timed("native", "a", 1.0),
            untimed("onnxruntime", "a", Outcome.WRONG),
            untimed("torch", "a", Outcome.UNSUPPORTED),
        )
    )
    assert ranking.implementations == ("native", "onnxruntime")
    assert ranking.means == {}


def test_memory_is_shown_whichever_thread_count_is_faster():
    (ranking,) = rankings(
        run_of(timed("torch", "train", 1.0, threads=1), timed("torch", "train", 2.0, peak_bytes=7))
    )
    assert ranking.rows[0].standings["torch"].peak_bytes == 7


def test_under_each_ceiling_a_peer_gets_its_best_count_and_we_get_the_ceiling():
    run = run_of(
        timed("native", "a", 1.0, threads=1),
        timed("native", "a", 2.0, threads=2),
        timed("torch", "a", 6.0, threads=1),
        timed("torch", "a", 4.0, threads=2),
        timed("cuda", "a", 1.0, None),
    )
    assert thread_ceilings(run) == [2, 1]
    assert rankings(run)[0].means["native"].speedup == pytest.approx(2)
    (lower,) = rankings(run, threads=1)
    assert lower.means["native"].speedup == pytest.approx(6)


def test_an_interval_counts_processes_and_cancels_the_drift_that_they_share():
    def standing(ours, theirs):
        sides = (("native", ours), ("torch", theirs))
        run = run_of(*(timed(name, "a", 1, samples=own) for name, own in sides))
        (ranking,) = rankings(run)
        assert ranking.means["native"].interval == ranking.rows[0].standings["native"].interval
        return ranking.rows[0].standings["native"]

    assert standing([[1], [2], [3]], [[2], [4], [6]]).interval == pytest.approx((2, 2))
    # The logarithms are -ln 2, 0 and ln 2; Student's t for two degrees is 4.303.
    reach = 2 ** (4.303 / 3**0.5)
    scattered = standing([[1] * 50] * 3, [[0.5] * 50, [1] * 50, [2] * 50])
    assert scattered.interval == pytest.approx((1 / reach, reach), rel=1e-3)
    assert standing([[1, 2, 3]], [[2, 3, 4]]).interval is None


def test_shares_twins_and_second_suites():
    run = run_of(
        timed("native", "a-ragged", 1.0, limit_seconds=0.25),
        timed("torch", "a-ragged", 3.0),
        timed("native", "a", 2.0),
    )
    ragged, full = run.workloads
    workloads = (replace(ragged, full_twin="a"), replace(full, also_in=("batched",)))
    both, second = rankings(replace(run, workloads=workloads))
    assert both.rows[0].standings["native"].share == 0.25
    assert ragged_over_full(both, "native") == {"a-ragged": 0.5}
    assert ragged_over_full(both, "torch") == {}
    assert (second.suite, [row.workload.token for row in second.rows]) == ("batched", ["a"])


def test_a_peer_may_pad_a_ragged_batch_and_the_twin_counts_in_no_mean():
    times = {"native": (2, 1), "torch": (8, 3), "onnxruntime": (4, 5)}  # ragged, and full
    run = run_of(
        *(timed(name, "a-ragged", own[0]) for name, own in times.items()),
        *(timed(name, "a", own[1]) for name, own in times.items()),
    )
    ragged, full = run.workloads
    workloads = (replace(ragged, full_twin="a"), replace(full, only_a_twin=True))
    (ranking,) = rankings(replace(run, workloads=workloads))
    (row,) = ranking.rows
    found = {name: (s.seconds, s.padded, s.of_full) for name, s in row.standings.items()}
    assert found == {
        "native": (2, False, 2),
        "torch": (3, True, None),
        "onnxruntime": (4, False, 0.8),
    }
    assert ranking.means["native"].speedup == pytest.approx(1.5)
    assert ranking.means["torch"].interval is None  # it would be of the peer against itself
