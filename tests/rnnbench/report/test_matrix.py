from dataclasses import replace

import pytest

from rnnbench.problems.tokens import read_token
from rnnbench.report.archive import of_runs
from rnnbench.report.findings import replay
from support.sample_runs import CRASHES, run_of


def entries(cases):
    (chapter,) = of_runs([run_of(conformance=tuple(cases))])
    ((_, found),) = chapter.matrix.rows
    return found


def in_state(found, state):
    return {feature for feature, each in found.items() if each.state == state}


def test_only_the_features_that_a_failure_needs_are_red():
    found = entries(CRASHES)
    assert in_state(found, "failed") == {"empty-batch", "no-steps"}
    assert in_state(found, "incidental") == {
        *("lstm", "gru", "initial-state", "stacked", "bidirectional", "reset-before")
    }


@pytest.mark.parametrize("shrunk", [True, False])
def test_each_entry_leads_to_a_failure_with_its_feature(shrunk):
    found = entries(each if shrunk else replace(each, shrunk="") for each in CRASHES)
    assert len(found) == 8
    for feature, each in found.items():
        token = replay(each.example.case, run_of()).rpartition("--case ")[2]
        assert feature in read_token(token).features


def test_without_a_shrunk_case_any_feature_may_be_to_blame():
    found = entries(replace(each, shrunk="") for each in CRASHES)
    assert in_state(found, "failed") == found.keys()


@pytest.mark.parametrize(
    ("shrunk", "red"), [("gru-t2n1i2h2", "gru"), ("gru-t2n1i2h2-rev", "bidirectional")]
)
def test_what_shrinking_simplified_is_still_to_blame(shrunk, red):
    token = "gru-t4n3i3h4-l2-bi"
    failure = replace(CRASHES[0], token=token, features=read_token(token).features, shrunk=shrunk)
    assert in_state(entries([failure]), "failed") == {red}
