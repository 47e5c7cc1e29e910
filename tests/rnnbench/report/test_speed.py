import re
from dataclasses import replace

import pytest

from rnnbench.report import speed
from rnnbench.report.terminal import print_results
from rnnbench.results import Entrant, Role
from rnnbench.results.records import Percentiles
from support.sample_runs import ENTRANTS, run_of, timed

OTHERS = (
    *ENTRANTS,
    Entrant("clang", Role.OWN, "cpu"),
    Entrant("reference", Role.OWN, "cpu"),
    Entrant("mine:K", Role.GUEST, "cpu"),
)


def board_of(**seconds):
    times = (timed(name.replace("mine", "mine:K"), "a", each) for name, each in seconds.items())
    (board,) = speed.boards(run_of(*times, entrants=OTHERS))
    return board


@pytest.mark.parametrize(
    ("seconds", "leads", "columns"),
    [
        ({"reference": 9, "clang": 1, "native": 2, "torch": 3}, "native", "native clang reference"),
        ({"native": 2, "mine": 5, "torch": 1}, "native mine:K", "native mine:K"),
        ({"reference": 2, "torch": 3}, "reference", "reference"),
        ({"onnxruntime": 2, "torch": 3}, "", "torch"),
    ],
)
def test_whom_a_board_is_about(seconds, leads, columns):
    board = board_of(**seconds)
    assert ([*board.leads], board.columns) == (leads.split(), columns.split())


def test_a_stream_that_wins_at_the_median_can_lose_at_p99():
    ours = timed("native", "a", 1, percentiles=Percentiles(1, 8, 999))
    theirs = timed("torch", "a", 2, percentiles=Percentiles(2, 4, 999))
    (board,) = speed.boards(run_of(ours, theirs))
    assert board.kind == speed.STREAMING
    assert speed.at_p99(board)["native"].speedup == pytest.approx(0.5)


def test_variants_meet_at_the_same_thread_count():
    times = [timed("native", "a", 1, threads=1), timed("native", "a", 4), timed("clang", "a", 2)]
    contest = speed.variants(run_of(*times, entrants=OTHERS))
    assert contest.baseline == "native"
    assert contest.rows["Small batches"]["clang"].speedup == pytest.approx(2)


def test_threads_are_compared_within_an_implementation_and_under_one_ceiling():
    seconds = {("native", 1): 3, ("native", 2): 2, ("torch", 1): 12, ("torch", 2): 6}
    run = run_of(*(timed(name, "a", each, threads) for (name, threads), each in seconds.items()))
    (gains,), (ceiling,) = speed.thread_gains(run), speed.under_ceilings(run)
    found = {name: mean.speedup for name, mean in gains.rows["Small batches"].items()}
    assert found == pytest.approx({"native": 1.5, "torch": 2})
    assert ceiling.rows["Small batches"]["native"].speedup == pytest.approx(4)


def test_a_precision_is_judged_on_the_workloads_that_it_ran():
    run = run_of(
        timed("native", "a", 1, precision="int8", error=1e-2),
        timed("native", "a", 4),
        timed("native", "b", 400),
        timed("torch", "a", 8, precision="int8", error=3e-2),
    )
    (held,) = speed.trades(run)
    assert held.baseline == "native in float32"
    assert [
        (t.implementation, t.precision, round(t.mean.speedup, 6), t.error) for t in held.trades
    ] == [
        ("native", "float32", 1, 2e-7),
        ("native", "int8", 4, 1e-2),
        ("torch", "int8", 0.5, 3e-2),
    ]


def test_a_peers_padded_time_in_a_low_precision_is_not_lost_to_its_float32_one():
    narrow = {("native", "ragged"): 1, ("torch", "ragged"): 9, ("torch", "full"): 2}
    narrow |= {("native", "other"): 1, ("torch", "other"): 32}
    run = run_of(
        *(timed(*who, seconds, precision="int8") for who, seconds in narrow.items()),
        *(timed("torch", token, 8) for token in ("ragged", "full", "other")),
    )
    ragged, full, other = run.workloads
    workloads = replace(ragged, full_twin="full"), replace(full, only_a_twin=True), other
    board = speed.boards(replace(run, workloads=workloads))[-1]
    assert [e.speedup for e in board.fairest.timed("native").values()] == pytest.approx([2, 8])


def test_a_slow_fallback_inflates_no_mean_under_any_ceiling(capsys):
    times = {("native", "int8"): 1, ("torch", "int8"): 100, ("torch", "float32"): 4}
    run = run_of(
        *(timed(name, "a", time, 2, precision) for (name, precision), time in times.items()),
        timed("native", "a", 2, 1, "int8"),
        timed("torch", "a", 100, 1, "int8"),
        timed("torch", "a", 6, 1),
    )
    (one_thread,) = speed.under_ceilings(run)
    assert [row["native"].speedup for row in one_thread.rows.values()] == pytest.approx([3])
    print_results([run])
    assert re.findall(r"may use float32 instead +([\d.]+)", capsys.readouterr().out) == [
        "4.00",
        "3.00",
    ]
