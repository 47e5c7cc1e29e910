from dataclasses import dataclass

import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Case, default_cases
from rnnbench.problems.case_arrays import problems_of
from rnnbench.problems.cells import named_cells
from rnnbench.problems.tokens import Check
from rnnbench.problems.workloads import choose
from support.declared import IndRNN, Leaky, RandomCell

SEEDED = RandomCell(seed=3)


class LSTM(Leaky):
    pass


class Snake(Leaky):
    name = "My_Cell"


@dataclass(frozen=True)
class Needy(Leaky):
    rate: float


@pytest.mark.parametrize(
    ("given", "word", "spec"),
    [
        (Leaky, "leaky", "support.declared:Leaky"),
        ("support.declared:Leaky", "leaky", "support.declared:Leaky"),
        (SEEDED, "randomcell", ""),  # its class alone would replay another cell
        ("rnnops:SLSTMCell", "slstm", ""),
        (LSTM, "mylstm", f"{__name__}:LSTM"),
    ],
)
def test_a_cell_gets_a_word_for_tokens_and_a_way_to_name_it_again(given, word, spec):
    (named,) = named_cells([given])
    assert (named.word, named.spec) == (word, spec)


def test_a_token_may_spell_the_name_as_the_class_does():
    assert Case.parse("My_Cell-t2n1i2h2", [Snake]).token == "mycell-t2n1i2h2"


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["leaky"], "expected MODULE:CLASS"),
        (["nowhere:Cell"], "cannot be imported: ModuleNotFoundError"),
        (["support.declared:Missing"], "cannot be imported: AttributeError"),
        (["rnnops:RNN"], "expected a subclass of rnnops.Cell"),
        ([Needy], "needs options"),
        ([rnnops.GRUCell(clip=1)], "a token's words give its options"),
        ([RandomCell(1), RandomCell(2)], "are both called randomcell"),
    ],
)
def test_a_bad_cell_is_refused_with_its_cause(cells, cause):
    with pytest.raises(rnnops.InputError, match=cause):
        named_cells(cells)


def test_cases_and_workloads_follow_the_traits():
    leaky, independent = (default_cases(cells=[each]) for each in (Leaky, IndRNN))
    assert {case.check for case in independent} == set(Check)
    assert [Case.parse(case.token, [Leaky]) for case in leaky] == leaky
    assert {case.heads > 1 for case in leaky} == {case.projected for case in leaky} == {False, True}
    assert {case.heads for case in independent} == {1}
    suites = [each.suite for each in choose(cells=named_cells([IndRNN]))]
    assert suites == ["indrnn"] * 4 + ["indrnn training"] * 2


def test_a_shipped_cell_has_the_cases_that_a_users_would():
    ours = [case for case in default_cases() if case.cell == "slstm"]
    assert {*ours} < {*default_cases(cells=["rnnops:SLSTMCell"])}


def test_an_initial_state_is_one_that_the_cell_reaches_with_fresh_rows_among_them():
    (problem,) = problems_of(Case.parse("slstm-t2n8i3h6-state"), "float32")
    c, n, _ = np.split(problem.c0[0], 3, axis=1)
    assert list((n >= 1).all(axis=1)) == [True, True, True, False] * 2
    assert (np.abs(c) <= n).all()
