"""Declared approximation, and the declaration that would cover a miss."""

from dataclasses import replace

import pytest

import rnnops
from rnnbench.conformance import Case, Outcome, default_cases, judge_case
from rnnbench.conformance.trial import InProcess, Trial
from rnnops.selfcheck import MismatchError
from support import unruly
from support.approximate import DECLARED, SHAPES, UNDECLARED, UNDERSTATED, Approximate

TOKENS = ["lstm-t5n4i3h6-state", "gru-t5n4i3h6-bi-state-grad", "slstm-t5n4i3h6-state"]


def test_honest_approximations_pass_and_nearly_all_is_judged():
    trials = [Trial(case, "float32") for case in default_cases(max_size=20_000)[::16]]
    results = [trial.run(InProcess(Approximate(shape=e))) for trial in trials for e in SHAPES]
    assert [each for each in results if each.outcome.is_failure] == []
    claimed = [each for each in results if each.outcome is not Outcome.UNSUPPORTED]
    assert sum(each.judged for each in claimed) > 0.9 * len(claimed)
    assert {each.activation_error for each in claimed} == {3e-4}


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("kernel", [UNDECLARED, UNDERSTATED], ids=["undeclared", "understated"])
def test_a_miss_names_a_value_that_covers_it(token, kernel):
    result = judge_case(token, kernel)
    assert result.outcome is Outcome.WRONG
    assert kernel.error / 4 <= result.covering_error <= kernel.error * 2
    covered = replace(kernel, activation_error=result.covering_error)
    assert judge_case(token, covered).outcome is Outcome.PASSED


def test_no_value_is_offered_for_a_mistake():
    result = judge_case("lstm-t5n4i3h6-peep", unruly.NO_PEEPHOLES)
    assert (result.outcome, result.covering_error) == (Outcome.WRONG, 0)


@pytest.mark.parametrize("value", [-1e-4, 0.2, float("nan"), "3e-4", None, True])
def test_a_bad_declaration_is_refused(value):
    result = judge_case(TOKENS[0], Approximate(activation_error=value))
    assert "expected a number from 0 to 0.05" in result.message


def test_the_self_check_allows_for_it(monkeypatch):
    monkeypatch.setenv("RNNOPS_CHECK", "1")
    (problem,) = Trial(Case.parse(TOKENS[0]), "float32").problems
    rnnops.compile(problem.rnn, DECLARED)(problem.x)
    with pytest.raises(MismatchError):
        rnnops.compile(problem.rnn, UNDERSTATED)(problem.x)


def test_a_ratio_of_gates_that_a_table_rounds_to_zero_is_not_held_against_it():
    result = judge_case("minlstm-t5n4i3h6-state-huge", Approximate(shape="stepped"))
    assert not result.outcome.is_failure
