import itertools

import pytest

from rnnbench.conformance import Outcome, judge_case
from support.planted import masking

TOKEN = "gru-t4n6i3h8-l2-drop50-state-ragged-grad.mask"


def own(seed):
    return seed + 10


@pytest.mark.parametrize(
    ("forward", "backward", "cause"),
    [
        (own, lambda seed: None, "its gradients are not those of its outputs"),
        (own, lambda seed: seed + 20, "its gradients are not those of its outputs"),
        (lambda seed: 1, lambda seed: 1, "one dropout mask for all"),
    ],
)
def test_a_mask_of_its_own_excuses_no_fault(forward, backward, cause):
    result = judge_case(TOKEN, masking(forward, backward), strict=False)
    assert result.outcome is Outcome.WRONG
    assert cause in result.diagnosis


@pytest.mark.parametrize("token", [TOKEN, "vanilla-t4n6i3h8-l3-act.relu-drop30-nobias-grad.mask"])
def test_an_honest_mask_of_its_own_is_a_convention(token):
    assert judge_case(token, masking(own, own), strict=False).outcome is Outcome.CONVENTION


def test_a_mask_that_no_seed_repeats_is_not_held_to_differences():
    forward, backward = itertools.count(10), itertools.count(10)
    fresh = masking(lambda seed: next(forward), lambda seed: next(backward))
    assert judge_case(TOKEN, fresh, strict=False).outcome is Outcome.CONVENTION
