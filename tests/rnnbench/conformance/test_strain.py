import time

import numpy as np
import pytest

from rnnbench.conformance import Case, Outcome, judge_case, strain
from rnnbench.problems.case_arrays import problems_of
from rnnops.reference.parts import named_arrays
from support import planted
from support.planted import Planted

HONEST = Planted(lambda run: run)


@pytest.mark.parametrize(
    "token",
    [
        "lstm-t200n30i2h3-tiled",
        "gru-t190n2i2h3-rev-state-zeroshort-tiled",
        "lstm-t330n25i2h3-bi-state-ragged-grad.tiled",
    ],
)
def test_a_tiled_case_has_the_answer_of_the_whole(token):
    case = Case.parse(token)
    (small,) = problems_of(case, "float64")
    whole = small.spread()
    assert whole.x.shape[:2] == (case.steps, case.batch) != small.x.shape[:2]
    answer, due = whole.solve(), named_arrays(*small.solve())
    for choose in (np.minimum, np.maximum):
        for name, array in named_arrays(*small.folded(answer, choose)).items():
            np.testing.assert_allclose(array, due[name], atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("kernel", "token"),
    [
        (planted.wrapping_index(0, 65536), "gru-t66000n1i2h4-tiled"),
        (planted.wrapping_index(1, 65536), "gru-t2n66000i2h4-tiled"),
        (planted.wrapping_index(1, 1024), "gru-t8n1100i2h4-tiled"),
        (planted.short_lengths, "gru-t66000n1i2h4-rev-ragged-tiled"),
        (planted.gradients_of_the_last_block, "gru-t8n1100i2h4-grad.tiled"),
    ],
)
def test_a_fault_of_huge_calls_is_found(kernel, token):
    result = judge_case(token, kernel)
    assert (result.outcome, result.diagnosis) == (Outcome.WRONG, "wrong only in a huge call")


def test_a_cell_that_does_not_forget_is_not_judged_on_tiled_steps():
    result = judge_case("lstm-t400n1i2h24-counting-tiled", HONEST)
    assert result.outcome is Outcome.UNJUDGED
    assert "remembers too long" in result.message


@pytest.mark.parametrize("token", ["gru-t2n66000i2h4-tiled", "gru-t2n2i2h4-soak"])
def test_a_slow_kernel_is_unjudged_and_does_not_time_out(token, monkeypatch):
    monkeypatch.setattr(strain, "_SECONDS_IF_REQUESTED", 0.02)
    result = judge_case(token, Planted(lambda run: lambda *all: time.sleep(0.002) or run(*all)))
    assert result.outcome is Outcome.UNJUDGED
    assert "would take it over 0.02 s" in result.message


@pytest.mark.parametrize(("cpu_share", "outcome"), [(1, "unjudged"), (0.3, "passed")])
def test_waiting_for_a_cpu_does_not_make_a_kernel_too_slow(monkeypatch, cpu_share, outcome):
    """Each call takes so long that all of them outlast the allowance, but not the timeout."""
    calls = []
    monkeypatch.setattr(strain, "monotonic", lambda: 0.04 * len(calls))
    monkeypatch.setattr(strain, "process_time", lambda: 0.04 * len(calls) * cpu_share)
    kernel = Planted(lambda run: lambda *all: calls.append(None) or run(*all))
    assert judge_case("gru-t2n2i2h4-soak", kernel).outcome == outcome


@pytest.mark.parametrize(
    ("kernel", "cause"),
    [
        (planted.wrong_once, "wrong only in one of many calls"),
        (planted.keeping(10**6), "its memory grows with every call"),
        (planted.keeping(1500), ""),  # a cache that fills up is no leak
    ],
)
def test_many_calls(kernel, cause):
    result = judge_case("gru-t2n2i2h4-soak", kernel)
    assert (result.outcome, result.diagnosis) == ("wrong" if cause else "passed", cause)


@pytest.mark.parametrize("shared_by_all", [False, True])
def test_scratch_that_threads_share_is_found(shared_by_all):
    result = judge_case("gru-t4n2i2h4-concurrent", planted.staging(shared_by_all))
    assert result.outcome is Outcome.WRONG
    assert result.diagnosis.endswith("while other threads call it")


def test_only_a_kernel_that_says_so_is_called_by_several_threads():
    assert judge_case("gru-t4n2i2h4-concurrent", HONEST).outcome is Outcome.UNSUPPORTED


def test_a_cell_state_must_be_able_to_grow():
    assert judge_case("lstm-t300n1i3h24-counting", planted.clamped_cell_state).outcome == "wrong"
