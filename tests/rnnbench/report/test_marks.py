from rnnbench.peers import PEERS
from rnnbench.report.marks import marks_for
from rnnops.registry import BUILT_IN


def test_no_two_implementations_share_a_colour():
    names = [*BUILT_IN, *PEERS, *(f"mine:K{number}" for number in range(7))]
    assert len({mark.colour for mark in marks_for(names).values()}) == len(names)


def test_a_colour_does_not_depend_on_the_company():
    company = marks_for([*BUILT_IN, *PEERS, "mine:KERNEL"])
    assert all(marks_for([name])[name] == mark for name, mark in company.items())


def test_a_crowd_is_told_apart_by_shapes():
    assert len(set(marks_for(map(str, range(56))).values())) == 56
