import pytest

from rnnbench.gate.correctness import judge, loss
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
