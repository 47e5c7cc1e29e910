from dataclasses import replace

import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Case
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import (
    ALL_SUITES,
    USUAL_SUITES,
    choose,
    parse,
    suite,
    with_full_twins,
)


def test_the_table_holds_canonical_tokens():
    assert {name: len(suite(name)) for name in ALL_SUITES} == {
        "latency": 9,
        "batched": 8,
        "training": 7,
        "ragged": 5,
        "streaming": 6,
        "modern": 16,
        "mxnet": 6,
        "deepbench": 71,
        "deepbench-training": 53,
        "sweep": 60,
        "layers": 57,
        "single-steps": 24,
    }
    for workload in choose([*USUAL_SUITES, "ragged", "streaming", "modern", "mxnet"]):
        assert parse(workload.token).token == workload.token
    for workload in choose(ALL_SUITES):
        assert workload.training == workload.suite.endswith("training")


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
        ("", "it lacks t"),
        ("rnn-t1-n1-i1-h1", "the cell is 'rnn'"),
        ("lstm-t1-n1-i1", r"lacks h \(hidden\)"),
        ("lstm-t0-n1-i1-h1", "steps and batch start at 1"),
        ("lstm-t1-t2-n1-i1-h1", "contradicts an earlier word about the steps"),
        ("lstm-t1-n1-i1-h1-fast", "'fast' is unknown"),
        ("gru-t1-n1-i1-h1-peep", "the gru cell has no peepholes"),
        ("gru-t1-n1-i1-h1-bi-rev", "contradicts"),
        ("gru-t1-n1-i1-h1-act.tanh", "expected 2 activations"),
        ("tanh-t1-n1-i1-h1-act.elu", "names the activation already"),
        ("gru-t1-n1-i1-h1-bi-stream", "only a forward RNN streams"),
        ("gru-t1-n1-i1-h1-ragged-train", "exclude each other"),
        ("gru-t1n1i1h1-state-nan", "'nan' has a meaning only for conform"),
        ("gru-t1n1i1h1-grad.twice", "'grad.twice' has a meaning only for conform"),
        ("gru-t1n1i1h1-short", "'short' has a meaning only for conform"),
        ("gru-t1n1i1h1-h0", "'h0' has a meaning only for conform"),
        ("gru-t1n1i1h1-s3", "--seed gives other values"),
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


def test_a_workload_of_two_suites_belongs_to_both():
    chosen = {each.token: each.suites for each in choose(["latency", "deepbench"])}
    assert chosen["lstm-t25-n1-i512-h512"] == ("latency", "deepbench")


def test_a_token_means_its_options():
    workload = parse(
        "LSTM act.hard_sigmoid.tanh.relu_proj2 coupled clip peep nobias rev t1 n1 i3 h4"
    )
    words = "rev-nobias-peep-proj2-clip-coupled-act.hard_sigmoid.tanh.relu"
    assert workload.token == f"lstm-t1-n1-i3-h4-{words}"
    rnn = workload.rnn(seed=0)
    assert rnn.cell == rnnops.LSTMCell(
        gate_activation="hard_sigmoid", output_activation="relu", clip=0.7, coupled=True
    )
    assert (rnn.direction, rnn.has_bias, rnn.has_peepholes) == ("reverse", False, True)
    assert rnn.projection_size == 2
    assert not parse("gru-t1-n1-i1-h1-before").rnn(0).cell.reset_after


def test_each_ragged_batch_has_its_twin_and_about_half_of_its_steps():
    workloads = {each.token: each for each in with_full_twins(suite("ragged"))}
    for ragged in (each for each in workloads.values() if each.ragged):
        assert workloads[ragged.full_twin].lengths(0) is None
        assert ragged.batch >= 16
        for seed in range(20):
            lengths = ragged.lengths(seed)
            assert 1 <= lengths.min() <= lengths.max() <= ragged.steps
            assert lengths.mean() == pytest.approx((ragged.steps + 1) / 2, rel=0.05)
            assert sorted(lengths, reverse=True) != list(lengths)


def test_operations_count_every_matrix_and_leave_out_what_can_be_skipped():
    stack = parse("lstm-t7-n3-i5-h4-l2-bi-proj2")
    layers = [each for layer in stack.rnn(0).weights for each in layer]
    recurrent = sum(each.weight_hh.size for each in layers)
    others = sum(each.weight_ih.size + each.projection.size for each in layers)
    assert stack.operations(0) == 2 * 3 * (7 * others + 6 * recurrent)
    assert parse(f"{stack.token}-train").operations(0) == 3 * stack.operations(0)
    assert parse("lstm-t1-n1-i5-h4-coupled").operations(0) == 2 * 3 * 4 * (5 + 4)


@pytest.mark.parametrize(
    "text", ["lstm-t10n2i4h8-bi-train", "LSTM T=10, N=2, I = 4, H=8, bidirectional, training"]
)
def test_sizes_and_options_as_people_write_them(text):
    assert parse(text).token == "lstm-t10-n2-i4-h8-bi-train"


@pytest.mark.parametrize(
    ("case", "workload"),
    [
        ("lstm-t5n3i4h6-l2-bi-peep-ragged", "lstm-t5-n3-i4-h6-l2-bi-peep-ragged"),
        ("vanilla-t5n3i4h6-grad", "tanh-t5-n3-i4-h6-train"),
        ("vanilla-t5n3i4h6-act.relu-chunks", "relu-t5-n3-i4-h6-stream"),
        ("darknet-t5n3i4h6-shortcut-state", "darknet-t5-n3-i4-h6-shortcut-state"),
        ("slstm-t5n3h6-heads2-noih", "slstm-t5-n3-h6-heads2-noih"),
    ],
)
def test_cases_and_workloads_take_each_others_tokens(case, workload):
    assert (parse(case).token, Case.parse(workload).token) == (workload, case)
    assert parse(case).shape == Case.parse(workload).shape


@pytest.mark.parametrize(
    "token", ["slstm-t1-n1-i5-h8-l2-heads4", "slstm-t1-n1-h8-bi-noih", "mingru-t1-n1-i5-h8-l2-bi"]
)
def test_operations_count_only_the_matrices_that_there_are(token):
    arrays = [each.arrays() for layer in parse(token).rnn(0).weights for each in layer]
    matrices = sum(a.size for each in arrays for name, a in each.items() if "weight" in name)
    assert parse(token).operations(0) == 2 * matrices


def test_a_stored_state_spares_no_product():
    workload = parse("gru-t2-n1-i3-h4")
    stored = replace(workload, model=replace(workload.rnn(0), h0=np.ones((1, 1, 4), "f")))
    assert stored.operations(0) - workload.operations(0) == 2 * 12 * 4


def test_all_gradients_of_a_cell_with_a_kink_can_be_judged():
    problem = problem_of(parse("ligru-t20-n2-i16-h32-train"), "bfloat16", seed=0)
    assert not problem.expect().kinked_rows.any()
