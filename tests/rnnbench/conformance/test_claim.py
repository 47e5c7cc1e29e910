"""The search for the nearest claimed case, on claims that are only functions of a case."""

from functools import cache

import pytest

from rnnbench.conformance import Case, default_cases
from rnnbench.conformance.claim import Claim
from rnnbench.problems.own_cases import hints_at

cases = cache(default_cases)


def nearest(token, takes, hints=(), tested=()):
    claim, found = Claim(takes, cases(), hints), []
    for each in tested:
        claim.note(Case.parse(each), True)
    claim.note(Case.parse(token), False)
    claim.follow(Case.parse(token), lambda case: takes(case) and not found.append(case.token))
    return found[0] if found else None


def stateless(case):
    return not (case.states or case.lengths or case.check == "resized")


def sixteens(case):
    return case.inputs % 16 == case.hidden % 16 == 0


def plain(cell, *words):
    return lambda case: case.cell == cell and {*case.option_words().values()} == {*words}


@pytest.mark.parametrize(
    ("token", "takes", "expected"),
    [
        ("lstm-t3n9i33h31-bi-state-ragged-grad", stateless, "lstm-t3n9i33h31-bi-grad"),
        (
            "gru-t4n5i257h129-state-huge-s3",
            lambda c: c.batch == 1,
            "gru-t4n1i257h129-state-huge-s3",
        ),
        ("gru-t4n5i257h129-l2", sixteens, "gru-t4n5i272h144-l2"),
        ("lstm-t4n5i7h68-heads4", sixteens, "lstm-t4n5i16h80-heads4"),
        ("lstm-t1030n2i6h20-peep-state", plain("gru", "before"), "gru-t1030n2i6h20-before"),
        ("gru-t9n2i6h20", plain("lstm", "l2", "bi"), "lstm-t9n2i6h20-l2-bi"),
        ("gru-t9n2i6h20", lambda c: c.steps == 1 and c.states, "gru-t1n2i6h20-state"),
        ("lstm-t3n2i12h512", lambda c: c.hidden <= 100, "lstm-t3n2i12h100"),
        ("lstm-t3n2i12h512", lambda c: sixteens(c) and c.hidden <= 100, "lstm-t3n2i16h96"),
        ("lstm-t3n2i12h49", lambda c: c.inputs == c.hidden, "lstm-t3n2i49h49"),
        ("lstm-t70n40i24h72", lambda c: c.steps * c.batch <= 256, "lstm-t5n40i24h72"),
        ("lstm-t9n2i3h4-bi", lambda c: c.directions == 1, "lstm-t9n2i3h4-rev"),
        ("gru-t6n3i4h9-resized", stateless, "gru-t6n3i4h9-prolonged"),
        ("gru-t9n4i3h6-ragged-nanpad", stateless, "gru-t9n4i3h6"),
    ],
)
def test_a_refused_case_keeps_all_that_is_taken(token, takes, expected):
    assert nearest(token, takes) == expected


@pytest.mark.parametrize(
    ("token", "takes"),
    [
        ("gru-t9n4i3h6-grad", lambda case: not case.check.trains),
        ("gru-t9n4i3h6-state-chunks", lambda case: case.check != "chunks"),
        ("gru-t3n0i3h4", lambda case: case.batch),
        ("slstm-t9n4i3h6", lambda case: case.cell == "lstm"),
        ("gru-t9n4i3h6", lambda case: False),
    ],
)
def test_no_case_stands_in_that_would_test_something_else(token, takes):
    assert nearest(token, takes) is None


def test_no_case_stands_in_whose_like_has_run():
    takes, tested = plain("lstm", "state"), ["lstm-t5n4i3h6-state"]
    assert nearest("lstm-t4n3i5h7-peep-state", takes, tested=tested) is None
    assert nearest("lstm-t4n3i5h19-peep-state", takes, tested=tested) == "lstm-t4n3i5h19-state"


def test_a_hint_leads_to_a_kernel_of_one_size():
    def takes(case):
        return (case.cell, case.inputs, case.hidden) == ("gru", 42, 96)

    hints = hints_at([(Case.parse("gru-t1n1i42h96").shape, 1, 1)])
    assert nearest("lstm-t33n4i7h9-state", takes) is None
    assert nearest("lstm-t33n4i7h9-state", takes, hints) == "gru-t33n4i42h96-state"
