"""The converted and the frozen layers as contestants."""

import pytest

pytest.importorskip("torch")

import torch

from rnnbench.peers import resolve
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import parse
from rnnbench.timing.calls import timed_call
from rnnops import UnsupportedError
from rnnops.torch.fused import FusedLayer
from support.specimens import assert_all_close


def answer(spec, token):
    return timed_call(resolve(spec), problem_of(parse(token), "float32", 0), 1).answer()


@pytest.mark.parametrize(
    ("spec", "token", "kind"),
    [
        ("torch-converted", "gru-t8-n2-i3-h4-bi-train", "GRU"),
        ("torch-converted", "lstm-t1-n2-i3-h4-l2-stream", "LSTMCell"),
        ("torch-frozen", "relu-t1-n1-i3-h4-stream", "RNNCell"),
        ("torch-frozen", "lstm-t1-n1-i3-h4", "LSTM"),
    ],
)
def test_what_is_timed_is_torch_nns_module_converted(spec, token, kind):
    expected, called = answer("torch", token), set()

    def note(module, _):
        called.add((type(module).__name__, isinstance(module, FusedLayer) and module.frozen))
        assert isinstance(module, FusedLayer)

    with torch.nn.modules.module.register_module_forward_pre_hook(note):
        got = answer(spec, token)
    assert called == {(kind, spec == "torch-frozen")}
    assert_all_close(got["outputs"], expected["outputs"], 2e-5)


def test_a_frozen_layer_is_not_timed_in_training():
    with pytest.raises(UnsupportedError, match="training"):
        answer("torch-frozen", "gru-t8-n2-i3-h4-train")
