import pytest

import rnnops
from rnnbench.timing.workloads import SUITES, choose, parse, suite


def test_the_table_holds_canonical_tokens():
    assert {name: len(suite(name)) for name in SUITES} == {
        "latency": 9,
        "batched": 8,
        "training": 7,
    }
    for workload in choose(SUITES):
        assert parse(workload.token).token == workload.token
        assert workload.training == (workload.suite == "training")


def test_a_token_means_its_sizes():
    workload = parse("gru-t7-n3-i5-h4-l2-bi-train")
    rnn = workload.rnn(seed=0)
    assert (workload.steps, workload.batch, workload.training) == (7, 3, True)
    assert (rnn.cell, rnn.input_size, rnn.hidden_size) == (rnnops.GRUCell(), 5, 4)
    assert (rnn.num_layers, rnn.direction) == (2, "bidirectional")


@pytest.mark.parametrize("text", [" LSTM T7 N3 I5 H4 bi\n", "lstm,bi,h4,i5,n3,t7,l1"])
def test_spelling_is_free(text):
    assert parse(text).token == "lstm-t7-n3-i5-h4-bi"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "does not start with one of lstm, gru, tanh, relu"),
        ("lstm-t1-n1-i1", r"lacks h \(hidden units\)"),
        ("lstm-t0-n1-i1-h1", "'t0' is no option"),
        ("lstm-t1-t2-n1-i1-h1", "steps twice"),
        ("lstm-t1-n1-i1-h1-fast", "'fast' is no option"),
        ("lstm-t1-n1-i1-h99999", "the limit is"),
        ("lstm-t9999999-n1-i1-h1", "steps in all its layers"),
    ],
)
def test_a_bad_token_is_refused_with_its_cause(text, cause):
    with pytest.raises(rnnops.InputError, match=cause):
        parse(text)


def test_a_workload_named_twice_is_run_once():
    chosen = choose(["latency", "latency"], ["LSTM T1 N1 I128 H128"])
    assert chosen == suite("latency")
