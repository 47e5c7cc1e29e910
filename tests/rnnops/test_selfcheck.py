import numpy as np
import pytest

import rnnops
from rnnops import RNN, LSTMCell, VanillaCell
from rnnops.selfcheck import MismatchError, UncheckedWarning
from support.cuda_plans import forcing
from support.emulator import Emulated, EmulatedDevice
from support.unruly import ONNX_ORDER, mutant

LSTM = RNN.random(LSTMCell(), 3, 5, 2, dropout=0.3)
X, DY = (np.random.default_rng(0).standard_normal((6, 2, width)) for width in (3, 5))


@pytest.fixture(autouse=True)
def checking(monkeypatch):
    monkeypatch.setenv("RNNOPS_CHECK", "1")


@pytest.mark.filterwarnings("error")
def test_right_results_are_returned_unchanged(monkeypatch):
    def everything():
        run = rnnops.compile(LSTM, "native")
        outputs, pullback = run.vjp(X, lengths=[6, 2], dropout_seed=1)
        return run(X).y, run(X[:0]).h, run.stream()(X), outputs.y, pullback(DY).x

    checked = everything()
    monkeypatch.delenv("RNNOPS_CHECK")
    for got, want in zip(checked, everything(), strict=True):
        np.testing.assert_array_equal(got, want)


def test_a_mismatch_raises_with_its_place_but_only_when_asked(monkeypatch):
    with pytest.raises(MismatchError, match="h, layer 0, forward, row 0, unit 0: got"):
        rnnops.compile(LSTM, ONNX_ORDER).stream()(X)
    monkeypatch.delenv("RNNOPS_CHECK")
    rnnops.compile(LSTM, ONNX_ORDER)(X)


def test_a_wrong_gradient_raises_in_the_pullback():
    _, pullback = rnnops.compile(LSTM, mutant("no gradient for the recurrent bias")).vjp(X)
    with pytest.raises(MismatchError, match="dbias_hh, layer 1"):
        pullback(DY)


def test_training_is_checked_against_the_weights_of_each_step():
    """The emulated CUDA kernel is one that a layer would keep, and ask to reload its weights."""
    torch = pytest.importorskip("torch")
    from rnnops.torch import GRU

    layer = GRU(3, 4, impl=Emulated(EmulatedDevice(), forcing("block")))
    x = torch.from_numpy(X).float()
    with torch.no_grad():
        before = layer(x)[0]
        layer.weight_hh_l0.mul_(2)
        assert not torch.allclose(layer(x)[0], before)


def test_a_call_that_cannot_be_judged_warns():
    chaotic = RNN.random(VanillaCell(), 3, 32, scale=10)
    _, pullback = rnnops.compile(chaotic, "reference").vjp(np.tile(X, (20, 1, 1)))
    with pytest.warns(UncheckedWarning, match="nothing judged"):
        pullback(np.ones((120, 2, 32)))
