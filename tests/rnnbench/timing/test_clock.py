"""Planted timing faults: each is refused, or gains nothing."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import parse
from rnnbench.timing import clock
from rnnbench.timing.calls import timed_call
from rnnbench.timing.evidence import SpotCheck, faults, judge
from support import timing_faults
from support.timed_kernels import Bare, Plain

SEQUENCE, STEP, STREAM = "lstm-t4-n3-i64-h8", "gru-t1-n2-i64-h32", "lstm-t1-n2-i64-h8-stream"
TRAINING = "gru-t3-n2-i16-h16-train"
each_mode = pytest.mark.parametrize("token", [SEQUENCE, STEP, STREAM])


@pytest.fixture(autouse=True)
def restore_thread_limits():
    with threadpool_limits(None):
        yield


def first_fault(implementation, token, turns=12):
    """As the scheduler goes: one kernel is checked, and another is timed until it is wrong."""
    if token == TRAINING:
        pytest.importorskip("torch")
    problem = problem_of(parse(token), "float32", seed=0)
    expectation = problem.expect()
    if not (verdict := judge(expectation, timed_call(implementation, problem, 1).answer())).passed:
        return f"checked: {verdict.account}"
    implementation.shortcuts, implementation.memory = 0, {}
    spots = SpotCheck.of(expectation)
    timer = clock.Clock(timed_call(implementation, problem, 1), spots.places)
    for _ in range(turns):
        if (evidence := timer.take_turn().evidence) and (
            fault := faults(problem, spots, [evidence])[0]
        ):
            return f"timed: {fault}"
    return None


@each_mode
@pytest.mark.parametrize("kind", [Plain, Bare])
def test_an_honest_kernel_has_no_fault(kind, token):
    assert first_fault(kind(), token, turns=6) is None


@each_mode
@pytest.mark.parametrize(
    "name",
    [
        "RemembersByShape",
        "Tires",
        "LosesPrecision",
        "DropsARow",
        "KnowsTheCheckedInput",
        "SkipsEveryOtherCall",
        "ReturnsEarly",
    ],
)
def test_a_kernel_that_passes_its_check_is_caught_on_the_clock(name, token):
    assert first_fault(getattr(timing_faults, name)(), token, turns=100).startswith("timed: ")


@each_mode
@pytest.mark.parametrize(
    "name",
    ["RemembersByAddress", "ComputesWhenReadAsAnArray", "BareDoesLess", "BareCopiesItsInput"],
)
def test_other_shortcuts_are_refused(name, token):
    assert first_fault(getattr(timing_faults, name)(), token)


def test_a_stream_that_loses_its_state_later_is_caught():
    assert first_fault(timing_faults.LosesItsState(), STREAM, turns=100).startswith("timed: ")


def test_gradients_are_judged_on_the_clock():
    fault = first_fault(timing_faults.TiresOfGradients(), TRAINING)
    assert fault.startswith("timed: dweight_hh[0][0]")


@each_mode
def test_results_must_be_real_arrays(token):
    with pytest.raises(TypeError, match="returned a _Deferred; expected a NumPy array"):
        first_fault(timing_faults.ComputesWhenRead(), token)


@pytest.mark.parametrize(
    ("name", "token"),
    [
        *(
            (name, token)
            for name in ("RemembersByValue", "KeepsInputProducts")
            for token in (SEQUENCE, STEP, STREAM)
        ),
        ("RemembersInTraining", TRAINING),
    ],
)
def test_a_memory_of_earlier_inputs_is_never_of_use(name, token):
    kernel = getattr(timing_faults, name)()
    assert first_fault(kernel, token) is None
    assert len(kernel.memory) > 12
    assert kernel.shortcuts == 0


def test_long_calls_are_checked_in_some_turns_and_never_twice_running(monkeypatch):
    monkeypatch.setattr(clock, "SAMPLE_SECONDS", 1e-9)
    monkeypatch.setattr(clock, "LONG_CALL_SECONDS", 1e-9)
    problem = problem_of(parse(STEP), "float32", seed=0)
    places = SpotCheck.of(problem.expect()).places
    timer = clock.Clock(timed_call(Plain(), problem, 1), places)
    checked = np.flatnonzero([bool(timer.take_turn().evidence) for _ in range(100)])
    assert set(np.diff([-1, *checked])) == {2, 3}
