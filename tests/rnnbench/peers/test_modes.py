"""Conformance runs a runtime with the batch first, and with dropout."""

import sys
from types import SimpleNamespace

import pytest

from rnnbench.conformance import Outcome, judge_case
from rnnbench.peers import resolve

torch = pytest.importorskip("torch")

evaluator = pytest.importorskip("onnx.reference").ReferenceEvaluator

BATCH_FIRST, DROPOUT = "gru-t4n4i3h4-l2-bi-state-batchfirst", "gru-t4n6i3h8-l2-drop50"


class IgnoresBatchFirst(torch.nn.GRU):
    def __init__(self, *sizes, batch_first=False, **options):
        super().__init__(*sizes, **options)


class AlwaysDrops(torch.nn.GRU):
    def train(self, mode=True):
        return super().train(True)


class OneMask(torch.nn.GRU):
    def forward(self, *arguments):
        with torch.random.fork_rng(devices=[]):
            return super().forward(*arguments)


class Plain(torch.nn.GRU):
    def __init__(self, inputs, hidden, num_layers, bias, bidirectional):
        super().__init__(inputs, hidden, num_layers, bias, bidirectional=bidirectional)


@pytest.fixture
def outcome_of(monkeypatch):
    def outcome(kind, token, **members):
        module = type(sys)("theirs")
        vars(module).update(members)
        monkeypatch.setitem(sys.modules, "theirs", module)
        return judge_case(token, resolve(f"{kind}:theirs"), strict=False).outcome

    return outcome


@pytest.mark.parametrize(
    ("layer", "token", "outcome"),
    [
        (torch.nn.GRU, BATCH_FIRST, Outcome.PASSED),
        (torch.nn.GRU, "gru-t5n3i3h4-grad.batchfirst", Outcome.PASSED),
        (torch.nn.GRU, DROPOUT, Outcome.PASSED),
        (torch.nn.GRU, f"{DROPOUT}-grad.mask", Outcome.CONVENTION),
        (IgnoresBatchFirst, BATCH_FIRST, Outcome.WRONG),
        (AlwaysDrops, DROPOUT, Outcome.WRONG),
        (OneMask, f"{DROPOUT}-grad.mask", Outcome.WRONG),
        (Plain, BATCH_FIRST, Outcome.UNSUPPORTED),
        (Plain, DROPOUT, Outcome.UNSUPPORTED),
    ],
)
def test_a_pytorch_layer(layer, token, outcome, outcome_of):
    assert outcome_of("torch", token, GRU=layer) is outcome


@pytest.mark.parametrize(
    ("way", "outcome"),
    [("follows", Outcome.PASSED), ("ignores", Outcome.WRONG), ("refuses", Outcome.UNSUPPORTED)],
)
def test_an_onnx_backend_and_the_layout(way, outcome, outcome_of):
    def prepare(model):
        for layout in (
            a for node in model.graph.node for a in node.attribute if a.name == "layout"
        ):
            if way == "refuses":
                raise NotImplementedError("layout must be 0")
            layout.i = int(way == "follows")
        names, run = [each.name for each in model.graph.input], evaluator(model).run
        return SimpleNamespace(run=lambda inputs: run(None, dict(zip(names, inputs, strict=True))))

    token = BATCH_FIRST if way == "follows" else "gru-t4n4i3h4-batchfirst"
    assert outcome_of("onnx", token, prepare=prepare) is outcome
