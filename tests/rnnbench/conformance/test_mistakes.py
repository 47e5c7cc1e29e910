"""Kernels for declared cells, each with one mistake that the diagnosis must name."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Case, Outcome, default_cases, judge_case
from rnnops.math import log, sigmoid
from rnnops.reference import REFERENCE
from support.declared import Leaky, RandomCell


def same(value):
    return value


@dataclass
class Mistaken:
    """The reference, on other weights or another layout of the states."""

    name = "mistaken"
    weights: object = same
    read: object = same
    written: object = same

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        weights = [[self.weights(each) for each in layer] for layer in rnn.weights]
        kernel = REFERENCE.prepare(replace(rnn, weights=weights), precision, threads)

        def call(x, h0, c0, lengths):
            y, h, c = kernel(x, h0, c0 if c0 is None else self.read(c0), lengths)
            return y, h, self.written(c)

        return call


def blocks(order, axis=0):
    return lambda array: np.concatenate([np.split(array, len(order), axis)[i] for i in order], axis)


def changing(**changes):
    return lambda w: replace(w, **{name: each(getattr(w, name)) for name, each in changes.items()})


def head_first(matrix):
    return matrix.reshape(2, 4, 3, 3).swapaxes(0, 1).reshape(24, 3)


SWAP = blocks([0, 2, 1], axis=2)
MISTAKES = {
    "matches gate order f,i,z,o": (
        "slstm-t4n3i5h6-state",
        Mistaken(lambda w: w.map(blocks([1, 0, 2, 3]))),
    ),
    "matches gate order g0,g4,g2,g3,g1": (
        "randomcell-t4n3i5h6-nobias",
        Mistaken(changing(**dict.fromkeys(["weight_ih", "weight_hh"], blocks([0, 4, 2, 3, 1])))),
    ),
    "the states n and m are swapped in the final c": ("slstm-t4n3i5h6", Mistaken(written=SWAP)),
    "the states n and m are swapped, in c0 and in c": (
        "slstm-t4n3i5h6-state",
        Mistaken(read=SWAP, written=SWAP),
    ),
    "the vector leak has no effect": ("leaky-t4n3i5h6", Mistaken(changing(vectors=np.zeros_like))),
    "weight_hh is read head first": (
        "slstm-t4n3i5h6-heads2-state",
        Mistaken(changing(weight_hh=head_first)),
    ),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_the_cause_is_named(cause):
    token, kernel = MISTAKES[cause]
    result = judge_case(token, kernel, cells=[Leaky, RandomCell(seed=1)])
    assert (result.outcome, result.diagnosis) == (Outcome.WRONG, cause)


def test_shrinking_keeps_the_heads_that_a_failure_needs():
    def wrong_with_heads(w):
        return w if w.weight_hh.shape[1] * 2 == len(w.weight_hh) else w.map(np.negative)

    case = Case.parse("leaky-t9n5h48-heads4-noih-bi-ragged", [Leaky])
    result = judge_case(case, Mistaken(wrong_with_heads), shrink_seconds=60)
    assert result.shrunk == "leaky-t2n1i2h2-heads2"


def test_a_kernel_that_claims_everything_gets_new_kinds_only_if_they_are_asked_for():
    class Old(Mistaken):
        def unsupported(self, rnn, precision):
            return {"vanilla": None, "lstm": None, "gru": None, "darknet": None}[rnn.cell.name]

    new = [each for each in default_cases(max_size=3000) if each.heads > 1 or each.cell == "ligru"]
    assert {judge_case(case, Old()).outcome for case in new} == {Outcome.UNSUPPORTED}
    asked = default_cases(max_size=3000, cells=[rnnops.LiGRUCell])[0]
    assert judge_case(asked, Mistaken()).outcome is Outcome.PASSED


def test_no_kernel_passes_where_the_cells_own_equations_give_only_nan():
    class Undefined(rnnops.Cell):
        gates = ("g",)

        def step(self, a, u, state, vectors):
            return {"h": log(-sigmoid(a.g + u.g))}

    with np.errstate(all="ignore"):
        result = judge_case("undefined-t3n2i3h4", REFERENCE, cells=[Undefined])
    assert (result.outcome, result.message) == ("unjudged", "the cell's equations give only NaN")
