import itertools
from dataclasses import dataclass

import numpy as np
import pytest

from rnnbench.conformance import Case, Outcome, default_cases, judge_case, random_cases
from rnnbench.conformance.trial import InProcess, Trial
from rnnops.reference import REFERENCE
from rnnops.reference.parts import Part
from support import unruly
from support.rounding import EVERYTHING, PRODUCTS, Rounded


@dataclass
class Altered:
    """The reference, with its outputs passed through `change`."""

    change: object
    name: str = "altered"

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        kernel = REFERENCE.prepare(rnn, precision, threads)
        return lambda *arguments: self.change(*kernel(*arguments))


@pytest.mark.parametrize(
    ("precision", "honest"),
    [
        ("float64", [REFERENCE]),
        ("float16", [PRODUCTS, EVERYTHING]),
        ("bfloat16", [PRODUCTS, EVERYTHING]),
        ("int16", [PRODUCTS]),
        ("int8", [PRODUCTS]),
    ],
)
def test_honest_arithmetic_passes_and_nearly_all_is_judged(precision, honest):
    trials = [Trial(case, precision) for case in default_cases(max_size=200_000)[::4]]
    results = [trial.run(InProcess(each)) for trial in trials for each in honest]
    assert [each for each in results if each.outcome.is_failure] == []
    claimed = [each for each in results if each.outcome is not Outcome.UNSUPPORTED]
    assert np.mean([each.judged for each in claimed]) > 0.9


def test_random_cases_raise_no_false_alarm():
    cases = itertools.islice((case for case in random_cases(5) if case.size < 100_000), 60)
    assert [case.token for case in cases if judge_case(case, REFERENCE).outcome.is_failure] == []


@pytest.mark.parametrize("actual", ["bfloat16", "int8"])
@pytest.mark.parametrize("token", ["lstm-t5n4i3h6-state", "gru-t4n16i64h64-state"])
def test_coarser_operands_do_not_pass_for_int16(token, actual):
    assert judge_case(token, Rounded(actually=actual), "int16").outcome is Outcome.WRONG


@pytest.mark.parametrize("token", ["lstm-t5n4i3h6-state", "gru-t4n16i64h64-state-grad"])
@pytest.mark.parametrize(
    ("claimed", "actual"),
    [("float32", "float16"), ("float32", "bfloat16"), ("float64", "float32")],
)
def test_a_lower_precision_than_claimed_is_wrong_and_named(token, claimed, actual):
    result = judge_case(token, Rounded(everything=True, actually=actual), claimed)
    assert (result.outcome, result.diagnosis) == (Outcome.WRONG, f"as accurate as {actual}")


def missing_by(token, precision, margin):
    """A kernel whose y is off by `margin` times the bound."""
    bounds = Trial(Case.parse(token), precision).expectations[0].bounds
    return Altered(lambda y, h, c: (y + margin * bounds[Part("y", 0, 0)], h, c))


@pytest.mark.parametrize("token", ["lstm-t5n4i3h6-state", "gru-t50n2i3h6", "gru-t5n4i3h6-repeat"])
@pytest.mark.parametrize(("margin", "most"), [(1.2, 1.5), (2, 3), (8, 10)])
def test_a_near_miss_is_wrong_but_blamed_on_no_lower_precision(token, margin, most):
    result = judge_case(token, missing_by(token, "float32", margin))
    assert result.outcome is Outcome.WRONG
    assert result.diagnosis == f"a rounding-sized miss: at most {most} times the bound"


def test_a_precision_is_not_named_for_errors_far_below_its_own():
    token = "lstm-t5n4i3h6-state"
    result = judge_case(token, missing_by(token, "float64", 1000), "float64")
    assert result.diagnosis == "errors too large for rounding, but smaller than those of float32"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda y, h, c: (y[:-1], h, c), "y has shape (4, 4, 6); expected (5, 4, 6)"),
        (lambda y, h, c: (y, h, None), "c has shape None"),
        (lambda y, h, c: (y, h, c * np.nan), "c, layer 0, forward, row 0, unit 0: got nan"),
        (lambda y, h, c: (y, h.astype(str), c), "h holds <U"),
        (lambda y, h, c: (y, [[1], []], c), "h is a list; expected an array"),
    ],
)
def test_malformed_results_are_wrong(change, message):
    result = judge_case("lstm-t5n4i3h6-ragged", Altered(change))
    assert result.outcome is Outcome.WRONG
    assert result.message.startswith(message)


@pytest.mark.parametrize("check", ["chunks", "rows", "repeat", "strided"])
def test_no_check_hides_a_malformed_result(check):
    result = judge_case(f"gru-t5n4i3h6-{check}", Altered(lambda y, h, c: (None, h, c)))
    assert result.outcome.is_failure


def test_a_case_with_nothing_judged_is_no_pass():
    assert judge_case("vanilla-t60n2i4h24-rev-l3-chaotic-grad", REFERENCE).outcome == "unjudged"


def test_a_kernel_without_vjp_is_unsupported_for_gradients():
    assert judge_case("gru-t2n1i2h2-grad", Altered(lambda *all: all)).outcome == "unsupported"


@pytest.mark.parametrize(
    ("fault", "token"),
    [
        ("a row of length 0 loses its state", "gru-t5n4i3h6-state-zerolen"),
        ("y repeats the state in the padding", "gru-t5n4i3h6-ragged"),
        ("clip before the cell's activation too", "lstm-t4n3i5h7-clip-state"),
        ("ReLU swallows NaN", "vanilla-t4n3i5h6-act.relu-nan"),
        ("one dropout mask for every layer", "gru-t5n4i3h6-l3-drop30-grad"),
    ],
)
def test_another_convention_is_wrong_only_when_strict(fault, token):
    lenient, strict = (judge_case(token, unruly.mutant(fault), strict=s) for s in (False, True))
    assert (lenient.outcome, strict.outcome) == (Outcome.CONVENTION, Outcome.WRONG)
    assert lenient.diagnosis == strict.diagnosis != ""


def test_the_projects_own_kernels_have_no_other_convention():
    own = type(unruly.ZERO_STATE)("native")
    assert judge_case("gru-t5n4i3h6-state-zerolen", own, strict=False).outcome is Outcome.WRONG


def test_a_convention_excuses_no_other_error():
    def change(y, h, c):
        h[:, 0] = 0
        return y * 1.001, h, c

    result = judge_case("gru-t5n4i3h6-state-zerolen", Altered(change), strict=False)
    assert result.outcome is Outcome.WRONG


def test_shrinking_closes_in_on_a_border():
    wrong = unruly.mutant("inputs past 256 lost")
    result = judge_case("gru-t6n5i300h20-l2-bi-clip-state-ragged", wrong, shrink_seconds=60)
    assert result.shrunk == "gru-t2n1i257h2"


def test_a_case_too_large_to_explain_is_explained_once_shrunk():
    result = judge_case("lstm-t60n2i3h6-bi-peep", unruly.NO_PEEPHOLES, shrink_seconds=60)
    assert Case.parse(result.shrunk).options() == {"peepholes": True}
    assert result.diagnosis == "in the shrunk case, the peepholes have no effect"


def test_every_known_mistake_can_be_tried_on_any_case():
    """Results that match nothing make the diagnosis go through its whole list."""
    for fault, trains in (("tanh off by 1e-4", False), ("tanh's slope off by 1e-4", True)):
        wrong = unruly.mutant(fault)
        cases = (c for c in random_cases(1) if c.size < 3000 and c.check.trains is trains)
        results = [judge_case(case, wrong) for case in itertools.islice(cases, 25)]
        causes = {each.diagnosis for each in results if each.outcome is Outcome.WRONG}
        assert "as accurate as float16" in causes
        assert not any("order" in cause or "no effect" in cause for cause in causes)
