"""Stand-ins, shrinking and findings, on kernels in this process."""

from dataclasses import dataclass

import numpy as np
import pytest

from rnnbench.conformance import Case, Outcome, findings, judge_case
from rnnbench.conformance.examination import Examination
from rnnbench.conformance.grouping import cells_of, triggers_of
from rnnbench.conformance.summary import text_summary
from rnnbench.conformance.trial import InProcess, Trial
from rnnbench.problems.problem import Problem
from rnnops import UnsupportedError
from rnnops.reference import REFERENCE
from support import narrow
from support.unruly import ClaimsNothing


@dataclass
class Faulty:
    """The reference, with `fault(results, x, h0, lengths)` in place of its results."""

    fault: object
    name: str = "faulty"

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        kernel = REFERENCE.prepare(rnn, "float32", threads)
        return lambda x, h0, c0, lengths: self.fault(kernel(x, h0, c0, lengths), x, h0, lengths)


def results_of(implementation, *tokens):
    cases = [*map(Case.parse, tokens)]
    examination = Examination(InProcess(implementation), "float32", cases)
    for case in cases:
        examination.run(Trial(case, "float32"))
    for case in examination.refused:
        examination.run_nearest(case, lambda each: Trial(each, "float32"))
    return examination.results


def test_a_stateless_kernel_is_caught_at_a_border_and_the_token_replays():
    refused, stand_in = results_of(narrow.BAD_TAIL, "lstm-t3n9i9h40-state-ragged")
    assert refused.outcome is Outcome.UNSUPPORTED
    assert (stand_in.token, stand_in.stands_for) == ("lstm-t3n9i9h40", refused.token)
    assert (stand_in.shrunk, stand_in.covering_error) == ("lstm-t2n1i2h33", 0)
    assert judge_case(stand_in.token, narrow.BAD_TAIL).message == stand_in.message


def test_an_error_on_the_way_to_a_claimed_case_is_not_lost():
    def fault(results, x, h0, lengths):
        if h0 is not None:
            raise UnsupportedError("no states")
        return results if x.shape[2] != 4 else 1 / 0

    outcomes = [each.outcome for each in results_of(Faulty(fault), "gru-t9n2i3h4-state")]
    assert outcomes == [Outcome.UNSUPPORTED, Outcome.RAISED, Outcome.PASSED]


def test_a_nan_does_not_shrink_to_a_near_miss():
    def fault(results, x, h0, lengths):
        return results._replace(y=results.y + (np.nan if len(x) > 6 else 1e-5))

    result = judge_case("gru-t9n2i3h4-state", Faulty(fault), shrink_seconds=60)
    assert result.shrunk == "gru-t7n1i2h2"


def test_one_exception_does_not_shrink_to_another():
    def fault(results, x, h0, lengths):
        raise KeyError(f"no plan for {len(x)} steps") if len(x) > 6 else ValueError("short")

    assert judge_case("gru-t9n2i3h4", Faulty(fault), shrink_seconds=60).shrunk == "gru-t7n1i2h2"


def test_one_cause_does_not_shrink_to_another():
    @dataclass
    class TwoFaults(Faulty):
        def prepare(self, rnn, precision, threads):
            kernel = REFERENCE.prepare(rnn, precision, threads)
            return lambda x, h0, *_: kernel(x if h0 is not None else -x, None, None, None)

    result = judge_case("gru-t5n2i3h4-state", TwoFaults(None), shrink_seconds=60)
    assert (result.diagnosis, result.shrunk) == ("h0 has no effect", "gru-t2n1i2h2-state")


def test_a_finding_has_all_its_cells_and_a_replay_for_each_trigger():
    def fault(results, x, h0, lengths):
        is_hit = x.shape[1] > 4 or lengths is not None
        return results._replace(h=results.h + is_hit * np.float32(0.7))

    shapes = ("t3n9i3h4-state", "t3n2i3h4-bi-ragged", "t3n7i3h4-ragged", "t3n2i3h4")
    tokens = [f"{cell}-{shape}" for shape in shapes for cell in ("lstm", "gru")]
    results = results_of(Faulty(fault), *tokens)
    groups = findings(results)
    assert [str(each) for group in groups for each in triggers_of(group)] == ["5 rows", "lengths"]
    assert [(len(group), cells_of(group)) for group in groups] == [
        (4, ["lstm", "gru"]),
        (2, ["lstm", "gru"]),
    ]


def test_one_error_with_two_triggers_is_one_finding():
    def fault(results, x, h0, lengths):
        return results if x.size else x.max()

    tokens = ("lstm-t0n2i3h4-state", "gru-t3n0i3h4-bi", "gru-t0n2i3h4", "gru-t2n2i3h4")
    text = text_summary(results_of(Faulty(fault), *tokens))
    assert "raised, 3 cases of lstm, gru:" in text
    assert (
        "needs: no-steps\n    shrunk: rnnbench conform --impl faulty --case lstm-t0n1i2h2\n" in text
    )
    assert (
        "or: empty-batch\n    shrunk: rnnbench conform --impl faulty --case gru-t2n0i2h2\n" in text
    )


def test_a_long_error_keeps_its_start_and_its_end():
    def fault(*_):
        raise RuntimeError("the start\n" + "a node of the graph\n" * 5000 + "the end")

    message = judge_case("gru-t2n1i2h2", Faulty(fault)).message
    assert len(message) < 500
    assert message.startswith("RuntimeError: the start")
    assert "the end\nat test_examination.py" in message


def test_a_zero_is_no_rounding_sized_miss_however_wide_the_bounds():
    def fault(results, *_):
        results.y.flat[np.abs(np.abs(results.y) - 0.2).argmin()] = 0
        return results

    result = judge_case("gru-t5n4i3h6-state", Faulty(fault), "int8")
    assert 1 < result.margin < 10
    assert result.diagnosis.startswith("zeros where other values are due")


@pytest.mark.parametrize("repeats", [False, True])
def test_a_convention_stays_one_in_a_stream(repeats):
    def fault(results, x, h0, lengths):
        y, h, _ = results
        h[:, lengths == 0] = 0
        padding = np.arange(len(x))[:, None, None] >= lengths[:, None]
        return np.where(padding & repeats, h, y), h, None

    result = judge_case("gru-t9n4i3h6-state-ragged-chunks", Faulty(fault), strict=False)
    assert result.outcome is Outcome.CONVENTION


def test_a_kernel_that_claims_almost_nothing_is_tested_on_another_cells_case():
    results = results_of(narrow.EMBEDDED, "lstm-t3n17i9h33-bi-state-huge", "gru-t2n1i2h2-before")
    passed = [each.token for each in results if each.outcome is Outcome.PASSED]
    assert passed == ["gru-t3n1i16h48-before-huge", "gru-t2n1i16h16-before"]


def test_no_bounds_are_worked_out_for_gradients_that_are_refused(monkeypatch):
    monkeypatch.setattr(Problem, "expect", lambda *_: pytest.fail("nothing is to be judged"))
    examination = Examination(InProcess(ClaimsNothing()), "float32", ())
    for token in ("gru-t2n1i2h2", "vanilla-t2n1i2h2-act.relu-grad"):
        examination.run(Trial(Case.parse(token), "float32"))
    assert [each.outcome for each in examination.results] == [Outcome.UNSUPPORTED] * 2
