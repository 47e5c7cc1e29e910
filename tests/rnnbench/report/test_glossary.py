from typing import get_args

import pytest

from rnnbench.peers.names import LAYER_TARGETS, TARGETS
from rnnbench.problems import workloads
from rnnbench.problems.catalogue import default_cases
from rnnbench.report import glossary
from rnnbench.results import Entrant, Role, WorkloadRecord
from rnnbench.results.outcomes import Outcome
from rnnops import Precision
from rnnops.registry import BUILT_IN


def test_every_column_of_the_matrix_is_explained_and_nothing_else():
    assert {each for case in default_cases(0) for each in case.features} == glossary.FEATURES.keys()


def test_every_suite_is_explained():
    named = (workloads.parse(f"lstm-t2-n1-i2-h2{mode}") for mode in ("", "-train", "-stream"))
    found = (*named, *(each for name in workloads.ALL_SUITES for each in workloads.suite(name)))
    for name in {"model", "model training", *(each.suite for each in found)}:
        assert "--cell" not in glossary.suite(name).meaning, name
    assert "--cell" in glossary.suite("indrnn training").meaning


def test_every_implementation_precision_and_outcome_is_explained():
    entrants = [Entrant(name, Role.OWN, "cpu") for name in (*BUILT_IN, *TARGETS, *LAYER_TARGETS)]
    assert all(each.title != name for name, each in glossary.implementations(entrants).items())
    assert glossary.PRECISIONS.keys() == set(get_args(Precision))
    assert glossary.OUTCOMES.keys() == set(Outcome)


@pytest.mark.parametrize(
    ("record", "words"),
    [
        (
            WorkloadRecord("gru-t50-n8-i40-h64-l2-bi-train", "", "tagging"),
            "gru with 40 inputs, 64 units and 2 layers; 50 steps of 8 rows; "
            "bidirectional, training; as in: tagging",
        ),
        (
            WorkloadRecord("a.onnx:rnn:t100-n1", "", "lstm 4 to 8", steps=100, batch=1),
            "this layer alone: lstm 4 to 8; 100 steps of 1 row",
        ),
        (WorkloadRecord("from a later release", ""), ""),
    ],
)
def test_a_workload_is_spelled_out(record, words):
    assert glossary.workload(record) == words
