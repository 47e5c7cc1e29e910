from functools import cache

import pytest

from rnnbench.conformance import Case, Outcome
from rnnbench.conformance.trial import InProcess, Trial
from support.planted import Miscalibrated
from support.rounding import PRODUCTS

TOKENS = [f"{cell}-t4n16i64h64-state" for cell in ("lstm", "gru", "vanilla")]


@cache
def trial(token, precision):
    return Trial(Case.parse(token), precision)


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ({"outputs": 1.03}, "a gain of +"),
        ({"outputs": 0.97}, "a gain of -"),
        ({"products": 1.03}, "a gain of +"),
        ({"offset": 0.015}, "a bias of +"),
    ],
)
def test_a_small_systematic_error_in_int8_is_wrong(token, fault, words):
    result = trial(token, "int8").run(InProcess(Miscalibrated(PRODUCTS, **fault)))
    assert result.outcome is Outcome.WRONG
    assert words in result.message
    assert "systematic" in result.diagnosis


@pytest.mark.parametrize("token", TOKENS)
@pytest.mark.parametrize("slip", [{}, {"outputs": 127 / 128}, {"offset": -1 / 256}])
def test_an_error_in_the_last_place_passes(token, slip):
    result = trial(token, "int8").run(InProcess(Miscalibrated(PRODUCTS, **slip)))
    assert result.outcome is Outcome.PASSED
