import hashlib
import itertools

import numpy as np
import pytest

from rnnbench.conformance import Case, Shard, default_cases, random_cases
from rnnbench.problems.case_arrays import problems_of
from rnnbench.problems.tokens import NAMED_ACTIVATIONS, Check, Lengths, States, Values
from rnnops import InputError


def problem(token, precision="float32"):
    return problems_of(Case.parse(token), precision)[0]


def test_every_token_replays_its_case():
    cases = [*default_cases(seed=3), *itertools.islice(random_cases(0), 300)]
    assert [Case.parse(case.token) for case in cases] == cases
    assert len({case.token for case in cases}) == len(cases)


def test_a_token_keeps_its_values():
    drawn = problem("lstm-t5n4i3h6-l2-bi-peep-proj2-state-ragged-grad-s7")
    arrays = [*drawn.arguments, *drawn.upstream, *drawn.rnn.weights[1][1].arrays().values()]
    digest = hashlib.sha256(b"".join(each.tobytes() for each in arrays)).hexdigest()
    assert digest[:16] == "a8383ae0d64f64d5"


@pytest.mark.parametrize(
    ("token", "complaint"),
    [
        ("", "expected a token"),
        ("lstm", "expected a token"),
        ("lstm-t1n1i1h1-../x", "is unknown"),
        ("rnn-t1n1i1h1", "the cell is 'rnn'"),
        ("lstm-t1n1i1x1-bi", "'t1n1i1x1' is unknown"),
        ("lstm-t1n1i0h1", "start at 1"),
        ("lstm-t1n1i1h1-sideways", "'sideways' is unknown"),
        ("lstm-t1n1i1h1-bi-rev", "contradicts"),
        ("gru-t1n1i1h1-peep", "no peepholes option"),
        ("gru-t1n1i1h1-c0", "no state but h"),
        ("gru-t1n1i1h1-act.relu", "expected 2 activations"),
        ("gru-t1n1i1h1-revact.relu.relu", "only a bidirectional"),
        ("gru-t1n1i1h1-drop101", "percentage"),
        ("gru-t3n1i1h1-bi-chunks", "only a forward"),
        ("darknet-t1n1i1h1-grad", "no gradients"),
        ("lstm-t1n1i1h6-heads4", "6 units cannot be shared out among 4 heads"),
        ("mingru-t1n1i1h6-heads2", "no heads option"),
        ("lstm-t1n1i1h6-heads2-proj2", "neither a projection"),
        ("slstm-t1n1i1h6-peep", "no peepholes option"),
        ("slstm-t1n1i24h6-noih", "takes no i"),
        ("slstm-t1n1h6-noih-l2", "for one layer"),
        ("leaky-t1n1i1h1", "--cell MODULE:CLASS"),
        ("lstm-t1n1i1h999999", "too large"),
        ("lstm-t999999999n0i1h1", "too large"),
        ("lstm-t0n1i1h1-l99999999", "too large"),
    ],
)
def test_a_bad_token_is_refused_with_its_cause(token, complaint):
    with pytest.raises(InputError, match=complaint):
        Case.parse(token)


def test_the_default_set_uses_every_word():
    cases = default_cases()
    for kind in (Check, Lengths, States, Values):
        assert {getattr(case, kind.__name__.lower()) for case in cases} == set(kind)
    assert {name for case in cases for name in case.activations} == set(NAMED_ACTIVATIONS)


def test_max_size_keeps_only_small_cases():
    small = default_cases(max_size=2000)
    assert small == [case for case in default_cases() if case.size <= 2000]
    assert 0 < len(small) < len(default_cases())


def test_shards_are_disjoint_complete_and_even():
    cases = default_cases()
    parts = [[case for case in cases if case in Shard.parse(f"{k}/4")] for k in range(1, 5)]
    assert sorted(case.token for part in parts for case in part) == sorted(c.token for c in cases)
    assert min(map(len, parts)) > len(cases) / 6


@pytest.mark.parametrize("text", ["0/4", "5/4", "2", "a/b", "1/0"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(InputError, match="K/N"):
        Shard.parse(text)


def test_ragged_lengths_are_in_neither_order():
    steps = np.diff(problem("gru-t5n3i2h2-ragged").lengths)
    assert steps.min() < 0 < steps.max()


def test_nan_padding_is_in_the_padding_alone():
    drawn = problem("gru-t5n4i3h2-ragged-nanpad-grad")
    for array in (drawn.x, drawn.upstream[0]):
        assert (np.isfinite(array) == drawn.valid).all()


def test_restarts_judge_the_late_steps_that_chaos_hides():
    def judged(token):
        expectation = problem(token).expect("float32")
        return expectation.judge(expectation.outputs).judged

    assert judged("vanilla-t120n2i4h24-chaotic") < 0.2
    assert judged("vanilla-t120n2i4h24-chaotic-restarts") > 0.7


def test_rows_near_a_kink_are_not_pulled_on_so_that_all_gradients_are_judged():
    drawn = problem("vanilla-t2n24i3h4-act.relu-state-grad", "bfloat16")
    assert 4 <= drawn.upstream[0].any(axis=(0, 2)).sum() < 24
    expectation = drawn.expect("bfloat16")
    assert expectation.judge(expectation.outputs, expectation.gradients).judged == 1
