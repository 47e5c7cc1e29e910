from dataclasses import replace

import pytest

from rnnbench.conformance import default_cases
from rnnbench.gate.correctness import cases_with, judge, loss
from rnnbench.results.records import Loss
from support.sample_runs import case


@pytest.mark.parametrize(
    ("base", "head", "expected"),
    [
        ("passed", "wrong", Loss.WRONG),
        ("passed", "raised", Loss.WRONG),
        ("passed", "convention", Loss.WRONG),
        ("unsupported", "wrong", Loss.WRONG),
        ("passed", "crashed", Loss.BROKEN),
        ("passed", "timed out", Loss.BROKEN),
        ("passed", "unsupported", Loss.SUPPORT),
        ("unsupported", "unsupported", None),
        ("wrong", "unsupported", None),
        ("wrong", "wrong", None),
        ("unavailable", "wrong", Loss.WRONG),
        ("convention", "convention", None),
    ],
)
def test_only_a_change_for_the_worse_is_a_loss(base, head, expected):
    assert loss(case("k", "a", base), case("k", "a", head)) is expected


@pytest.mark.parametrize(
    ("base", "head", "lost"), [(0.02, 0.3, True), (0.001, 0.1, False), (0.3, 0.9, False)]
)
def test_a_loss_of_accuracy_must_be_clear(base, head, lost):
    before, after = (case("k", "a", "passed", margin=margin) for margin in (base, head))
    assert loss(before, after) is (Loss.ACCURACY if lost else None)


def test_base_runs_only_the_cases_that_head_leaves_in_doubt():
    results = [
        case("k", "fine", "passed", margin=0.02),
        case("k", "coarse", "passed", margin=0.5),
        case("k", "bad", "wrong"),
    ]
    asked = []

    def suite(side, tokens):
        asked.append((side, tokens))
        return [case("k", each, "passed", margin=0.02) for each in tokens] if tokens else results

    _, findings = judge(suite, "base", "head")
    assert asked == [("head", None), ("base", ["coarse", "bad"])]
    assert [each.loss for each in findings.regressions] == [Loss.ACCURACY, Loss.WRONG]


def test_head_must_still_take_what_stood_for_a_case_that_both_refuse():
    refused = case("k", "wide", "unsupported")
    answers = {
        ("head", None): [refused, case("k", "narrow", "passed", stands_for="wide")],
        ("base", ("wide",)): [refused, case("k", "middling", "passed", stands_for="wide")],
        ("head", ("middling",)): [case("k", "middling", "unsupported")],
    }
    _, findings = judge(lambda side, t: answers[side, t and tuple(t)], "base", "head")
    assert [(each.loss, each.token) for each in findings.regressions] == [
        (Loss.SUPPORT, "middling")
    ]


def test_base_is_given_a_case_that_stood_for_another_as_head_was():
    cases = default_cases(max_size=100)
    listed, other = cases_with([cases[3].token, "gru-t9n1i16h16", "mine-t2n1i2h2"], cases)
    assert listed is cases[3]
    assert (other.token, other.requested) == ("gru-t9n1i16h16", False)


def test_a_tighter_declaration_is_no_loss_of_accuracy():
    before = case("k", "a", "passed", margin=0.02, error=1e-4, activation_error=1e-2)
    after = case("k", "a", "passed", margin=0.5, error=1e-4, activation_error=3e-4)
    assert loss(before, after) is None
    assert loss(before, replace(after, error=1e-3)) is Loss.ACCURACY
