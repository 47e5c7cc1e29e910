import itertools
import json
import signal
import subprocess
import sys
import time

import pytest

import rnnops
from rnnbench import results
from rnnbench.problems.workloads import parse, suite
from rnnbench.report.terminal import print_results
from rnnbench.results import Entrant, Role
from rnnbench.results.records import Limit
from rnnbench.roster import Roster
from rnnbench.timing import benchmark, room
from rnnbench.timing.plan import Effort
from support.sample_runs import timed

PLAIN = "support.timed_kernels:Plain"
GRU, STREAM = "gru-t3-n2-i3-h4", "gru-t1-n1-i3-h4-stream"


def test_what_a_suite_has_no_room_for_is_listed_with_its_reason(monkeypatch):
    monkeypatch.setattr(benchmark, "why_missing", lambda *_: None)
    monkeypatch.setattr(room, "memory_bytes", lambda: 20e9)
    chosen = benchmark.programme(["deepbench-training"], [], [], usual=False)
    tokens = [each.token for each in suite("deepbench-training")]
    assert sorted([*(each.token for each in chosen.workloads), *chosen.omissions]) == sorted(tokens)
    assert "the limit is" in chosen.omissions["gru-t1500-n32-i2816-h2816-train"]
    assert "GB of memory" in chosen.omissions["lstm-t25-n128-i4096-h4096-train"]
    slow = "gru-t187-n32-i2816-h2816-train"
    timeout = float(chosen.omissions[slow].partition("--timeout ")[2])
    patient = benchmark.programme(["deepbench-training"], [], [], usual=False, timeout=timeout)
    assert slow not in patient.omissions
    assert slow not in benchmark.programme([], [slow], [], usual=False).omissions
    assert not benchmark.programme(["deepbench"], [], [], usual=False).omissions


def test_a_comparison_needs_its_suite():
    with pytest.raises(rnnops.InputError, match="add --suite ragged"):
        benchmark.programme(["latency"], [], [], usual=False, compare_on=["ragged"])


def test_a_ragged_batch_brings_its_full_twin_wherever_it_is_compared():
    chosen = benchmark.programme(["batched", "ragged"], [], [], usual=False, compare_on=["ragged"])
    run = benchmark.Benchmark("bench", Roster((), ()), chosen, Effort(), print).record()
    twins = {each.full_twin for each in run.workloads} - {""}
    assert len(twins) == 5
    assert twins < {each.token for each in run.workloads}
    assert sum(each.only_a_twin for each in run.workloads) == 1  # the others are batched workloads
    assert {each.token for each in suite("batched") if chosen.compares(each)} < twins
    assert chosen.compares(parse("gru-t50-n32-i128-h128"))


@pytest.mark.parametrize(
    ("decides", "peaks", "code"), [(True, [1], 5), (False, [1], 0), (True, [1, 1e15], 0)]
)
def test_a_time_that_keeps_beating_the_limit_is_no_pass(monkeypatch, decides, peaks, code):
    def stages(runners, tasks, effort, table, takes_part):
        for runner, seconds in zip(runners, (1e6, 1e-3), strict=True):
            table[tasks[0], runner] = timed(runner.contestant.impl, GRU, seconds, threads=1)
        yield

    rates = itertools.chain(peaks, itertools.repeat(1))
    monkeypatch.setattr(benchmark, "stages", stages)
    monkeypatch.setattr(
        benchmark, "measure_limits", lambda *_: [Limit("float32", 1, 256, next(rates))]
    )
    entrants = (Entrant("a", Role.GUEST, "cpu", True), Entrant("b", Role.GUEST, "cpu", decides))
    chosen = benchmark.Programme([parse(GRU)])
    timing = benchmark.Benchmark("bench", Roster(entrants, ()), chosen, Effort(threads=1), repr)
    timing.time(["float32"])
    assert timing.record().exit_code == code


@pytest.fixture(scope="module")
def wide_run():
    entrants = (Entrant("reference", Role.OWN, "cpu", True), Entrant(PLAIN, Role.GUEST, "cpu"))
    roster = Roster(entrants, ("reference",), extras=(PLAIN,))
    chosen = benchmark.Programme([parse(GRU, "a"), parse(STREAM, "b")], compared_on=["a"])
    saved = []
    timing = benchmark.Benchmark("bench", roster, chosen, Effort(2, 0, threads=2), saved.append)
    timing.time(["float32", "float64"], [1, 2])
    return timing.record(), saved


def test_extras_and_later_precisions_keep_to_the_compared_suites(wide_run):
    run, _ = wide_run
    entries = [
        ("reference", GRU, "float32"),
        ("reference", GRU, "float64"),
        ("reference", STREAM, "float32"),
        (PLAIN, GRU, "float32"),
    ]
    found = {(m.implementation, m.token, m.precision, m.threads) for m in run.measurements}
    assert found == {(*each, threads) for each in entries for threads in (1, 2)}
    assert {f"{PLAIN}, elsewhere", "float64, elsewhere"} == run.omissions.keys()


def test_every_stage_is_saved_as_partial(wide_run):
    run, saved = wide_run
    assert [len(each.measurements[0].samples) for each in saved] == [0, 1, 2]
    assert all(each.partial and each.exit_code for each in saved)
    assert not run.partial
    assert not run.exit_code


def test_a_stream_has_percentiles_and_a_result_its_limit(wide_run, capsys):
    run, _ = wide_run
    for each in run.measurements:
        assert bool(each.percentiles) == (each.token == STREAM)
        assert bool(each.limit_seconds) == (each.precision == "float32")
        if steps := each.percentiles:
            assert 0 < steps.median < steps.p99
            assert steps.steps >= 6
    print_results([run])
    said = capsys.readouterr().out
    for phrase in ("b, float32, CPU, 1 thread", "b, float32, CPU, 2 threads", "p99", "op/s"):
        assert phrase in said


@pytest.mark.parametrize(
    ("command", "number"),
    [("run", signal.SIGINT), ("bench", signal.SIGTERM), ("bench", signal.SIGKILL)],
)
def test_an_interrupted_command_keeps_what_it_had_finished(tmp_path, command, number):
    path = tmp_path / "results.json"
    options = ["--max-size=100", f"--out={tmp_path}"] if command == "run" else [f"--out={path}"]
    options += ["--impl=reference", f"--shape={GRU}", "--processes=1000", "--threads=1"]

    def has_times():
        return path.exists() and json.loads(path.read_text())["benchmarks"]

    with subprocess.Popen(
        [sys.executable, "-m", "rnnbench", command, *options],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
        text=True,
    ) as harness:
        try:
            deadline = time.monotonic() + 90
            while not has_times() and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            harness.send_signal(number)
        said = harness.stdout.read()
    (run,) = results.load(path)
    assert harness.returncode in (128 + number, -signal.SIGKILL), said
    assert run.partial
    assert run.measurements[0].samples
    assert ("Interrupted" in said) == (number != signal.SIGKILL)
    assert bool(run.conformance) == (tmp_path / "index.html").exists() == (command == "run")
