import itertools

import numpy as np
import pytest

from rnnbench.conformance import Case, Outcome, judge_case
from rnnbench.problems.case_arrays import problems_of
from rnnbench.problems.models import FoundLayer
from rnnbench.problems.own_cases import cases_of_layers, cases_of_shapes, parse_case, variations
from rnnops import RNN, Activation, InputError, LSTMCell, SLSTMCell
from rnnops.reference import REFERENCE

CELL = LSTMCell(clip=3.0, gate_activation=Activation("hard_sigmoid", 0.25, 0.5))
LAYER = FoundLayer("m.onnx", "a/b:c?", RNN.random(CELL, 3, 5, peepholes=True), {"dialect": "x:y"})


def test_a_shape_gets_its_own_case_first_and_then_its_neighbours():
    cases = cases_of_shapes(["gru-t50-n8-i40-h64-bi-train"], seed=3)
    assert cases[0].token == "gru-t50n8i40h64-bi-grad"
    assert {(each.inputs, each.hidden) for each in cases} == {
        *((40, 63), (40, 64), (40, 65), (39, 64), (41, 64))
    }
    assert {each.steps for each in cases} >= {1, 50, 51}
    assert all(each.directions == 2 and each.seed == 3 for each in cases[1:])


def test_a_layer_is_run_with_its_own_weights_and_each_token_replays():
    cases = cases_of_layers([LAYER], seed=2, training=True, steps=[7])
    own = [each for each in cases if each.given_rnn]
    assert len(own) > len(cases) / 2
    assert "m.onnx:a/b:c?:lstm-t7n1i3h5-peep-clip-act.hard_sigmoid.tanh.tanh-s2?dialect=x%3Ay" in [
        each.token for each in own
    ]
    assert all(parse_case(each.token, (), [LAYER]) == each for each in cases)
    for case in own:
        rnn = problems_of(case, "float32")[0].rnn
        assert rnn.cell == CELL
        assert np.array_equal(rnn.weights[0][0].weight_hh, LAYER.rnn.weights[0][0].weight_hh)
    assert {judge_case(each, REFERENCE).outcome for each in cases[::4]} == {Outcome.PASSED}


def test_a_declared_cell_with_heads_can_be_a_layer():
    layer = FoundLayer("m.pt", "x", RNN.random(SLSTMCell(), 3, 4, heads=2), {})
    assert judge_case(cases_of_layers([layer])[2], REFERENCE).outcome is Outcome.PASSED


@pytest.mark.parametrize(
    ("words", "layers", "complaint"),
    [
        ("m.onnx:a/b:c?:lstm-t7n1i3h5", [], "expected --model"),
        ("m.onnx:other:lstm-t7n1i3h5", [LAYER], "expected one of m.onnx:a/b"),
        ("m.onnx:a/b:c?:lstm-t7n1i3h6", [LAYER], "the layer is another: lstm 3 to 5"),
    ],
)
def test_a_token_that_is_not_the_layers_is_refused(words, layers, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_case(words, (), layers)


def test_variations_keep_the_rnn_and_repeat():
    cases = [Case.parse("gru-t5n1i3h4-l2"), cases_of_layers([LAYER])[0]]
    first, second = (list(itertools.islice(variations(cases, 1), 30)) for _ in range(2))
    assert first == second
    assert len(set(first)) == 30
    assert {each.shape for each in first} == {each.shape for each in cases}
