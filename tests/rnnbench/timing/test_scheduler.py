import itertools

import pytest

from rnnbench.problems.workloads import parse
from rnnbench.results.outcomes import Outcome
from rnnbench.results.statistics import typical
from rnnbench.timing.checking import Table, check
from rnnbench.timing.plan import Effort, Runner, Task
from rnnbench.timing.scheduler import is_outrun, stages
from rnnbench.workers.worker import Contestant, Worker
from support.sample_runs import timed
from support.timed_kernels import Hungry, Sleepy

LSTM, GRU = "lstm-t3-n2-i3-h4", "gru-t3-n2-i3-h4"


def race(names, tokens, processes=1, **effort):
    runners = [Runner(Contestant(f"support.timed_kernels:{name}"), 1) for name in names]
    tasks = [Task(parse(token), "float32") for token in tokens]
    table = Table()
    list(stages(runners, tasks, Effort(processes, seconds=0, threads=1, **effort), table))
    results = table.values()
    return {(each.implementation.partition(":")[2], each.token): each for each in results}


@pytest.fixture(scope="module")
def mixed():
    return race(["Sleepy", "WrongGru", "Crashing", "Refusing"], [GRU, LSTM])


def test_only_a_right_answer_gets_a_time(mixed):
    outcomes = {key: each.outcome for key, each in mixed.items()}
    assert outcomes == {
        ("Sleepy", GRU): Outcome.PASSED,
        ("Sleepy", LSTM): Outcome.PASSED,
        ("WrongGru", GRU): Outcome.WRONG,
        ("WrongGru", LSTM): Outcome.PASSED,
        ("Crashing", GRU): Outcome.CRASHED,
        ("Crashing", LSTM): Outcome.PASSED,
        ("Refusing", GRU): Outcome.UNSUPPORTED,
        ("Refusing", LSTM): Outcome.UNSUPPORTED,
    }
    assert all(bool(each.samples) == (each.outcome is Outcome.PASSED) for each in mixed.values())
    assert mixed["WrongGru", GRU].error == pytest.approx(1e-3, rel=0.01)


def test_a_crash_on_the_clock_leaves_no_time():
    (result,) = race(["CrashingLate"], [GRU]).values()
    assert (result.outcome, result.samples) == (Outcome.CRASHED, ())


def test_the_clock_covers_the_call(mixed):
    assert typical(mixed["Sleepy", GRU].samples) >= Sleepy.SECONDS


def test_runners_take_equal_turns_in_fresh_processes_while_the_others_rest(tmp_path, monkeypatch):
    monkeypatch.setenv("CALL_LOG", str(tmp_path / "log"))
    awake, crowded = set(), []
    call, pause = Worker.call, Worker.pause

    def watched_call(worker, target, *args, **kwargs):
        if target.endswith("take_turn"):
            crowded.append(bool(awake - {worker}))
        if target.endswith(("take_turn", "prepare")):
            awake.add(worker)
        return call(worker, target, *args, **kwargs)

    monkeypatch.setattr(Worker, "call", watched_call)
    monkeypatch.setattr(Worker, "pause", lambda worker: (awake.discard(worker), pause(worker)))
    results = race(["Logged", "AlsoLogged"], [GRU], processes=2)

    ours, theirs = (list(map(len, each.samples)) for each in results.values())
    assert ours == theirs
    assert [turns >= 3 for turns in ours] == [True, True]
    assert crowded == [False] * 2 * sum(ours)
    calls = (tmp_path / "log").read_text().splitlines()
    assert len(set(calls)) == 2 * (1 + 2)  # for each: one process to check, and two to time
    changes = sum(before != after for before, after in itertools.pairwise(calls))
    assert changes > 6  # 5, if each process made all its calls at once


def test_a_hang_is_waited_for_only_once():
    results = race(["Hanging"], [GRU, LSTM], timeout=2)
    outcomes = sorted(each.outcome for each in results.values())
    assert outcomes == [Outcome.TIMED_OUT, Outcome.UNAVAILABLE]


def test_a_gates_base_is_tried_on_every_workload_all_the_same():
    base = Runner(Contestant("support.timed_kernels:Hanging"), 1)
    tasks = [Task(parse(token), "float32") for token in (GRU, LSTM)]
    table = check([base], tasks, Effort(timeout=0.1), indispensable=[base])
    assert [each.outcome for each in table.values()] == [Outcome.TIMED_OUT] * 2


def test_training_records_peak_memory():
    pytest.importorskip("torch")
    (result,) = race(["Hungry"], [f"{GRU}-train"]).values()
    assert result.samples
    assert result.peak_bytes == pytest.approx(Hungry.BYTES, rel=0.1)


@pytest.mark.parametrize(
    ("slow_threads", "slow_is_rival", "times", "stops"),
    [
        (2, True, [3, 3], True),
        (4, True, [3, 3], True),
        (1, True, [3, 3], False),  # it may be the best under a ceiling of one thread
        (2, True, [3, 1.9], False),
        (2, True, [3], False),
        (2, False, [3, 3], False),
    ],
)
def test_only_a_peer_that_can_never_be_the_best_stops_early(
    slow_threads, slow_is_rival, times, stops
):
    fast, slow = (
        Runner(Contestant("a"), 2, True),
        Runner(Contestant("b"), slow_threads, slow_is_rival),
    )
    ours = Runner(Contestant("native"), 1)
    results = {
        fast: timed("a", GRU, 1),
        ours: timed("native", GRU, 0.01),
        slow: timed("b", GRU, 1, samples=[[each] for each in times]),
    }
    assert [is_outrun(runner, results) for runner in (fast, slow)] == [False, stops]


def test_a_kernel_that_goes_wrong_on_the_clock_gets_no_time():
    runners = [Runner(Contestant("support.timing_faults:TiresAtOnce"), 1)]
    tasks = [Task(parse(token), "float32") for token in (GRU, "gru-t1-n2-i3-h4-stream")]
    table = Table()
    stage = stages(runners, tasks, Effort(1, seconds=0, threads=1), table)
    next(stage)
    assert [each.outcome for each in table.values()] == [Outcome.PASSED] * 2
    next(stage)
    for each in table.values():
        assert (each.outcome, each.samples) == (Outcome.WRONG, ())
        assert "wrong while timed" in each.message
