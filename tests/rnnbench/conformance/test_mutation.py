"""A sample of the mutation session, which `python -m rnnbench.conformance.mutation` runs whole."""

import pytest

from rnnbench.conformance import Outcome, default_cases
from rnnbench.conformance.mutation import Fault, faults, hunt, plant
from rnnbench.conformance.mutation.claims import NARROWINGS
from rnnbench.conformance.trial import Trial


@pytest.fixture(scope="module")
def trials():
    return [Trial(case, "float32") for case in default_cases(max_size=20_000)]


def test_every_fault_still_fits_the_reference():
    assert len([plant(fault) for fault in faults()]) >= 60


def test_an_edit_that_no_longer_fits_is_an_error():
    with pytest.raises(ValueError, match="occurs 0 times"):
        plant(Fault("layout", "outdated", [["no such text", ""]]))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("LSTM gates in ONNX's order", "matches gate order i,o,f,g (as in ONNX)"),
        ("the other GRU form", "matches the other GRU form"),
        ("every layer given the first layer's state", "the first layer's state"),
        ("the reverse pass starts in the padding", "the reverse pass starts in the padding"),
        ("weights in bfloat16", "the weights are rounded to bfloat16"),
        ("h0 overwritten", "the call wrote to h0"),
        ("packed weights cached by address", "after the weights were updated in place"),
        ("strides ignored", "wrong only on arrays in column-major order"),
        ("dc ignored", "dc has no effect"),
        ("NaN padding in dy masked by multiplying", "NaN in the padding"),
        ("two live pullbacks share a tape", "with two pullbacks alive"),
    ],
)
def test_a_fault_is_caught_and_named(name, cause, trials):
    failure = hunt(next(each for each in faults() if each.name == name), trials).failure
    assert failure.outcome is Outcome.WRONG
    assert cause in failure.diagnosis


def test_a_fault_is_excused_only_by_words_that_mean_something(trials):
    known = {feature for each in trials for feature in each.case.features}
    known |= {"several-rows", "odd-widths", "reset-after", "exactness"}
    assert {word for fault in faults() for word in fault.needs.split()} <= known
    assert {word for each in NARROWINGS for word in each.lacks.split()} <= known
