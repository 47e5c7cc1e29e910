"""Declared cells, heads and projected input, against the reference."""

import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell, MinGRUCell, SLSTMCell, math
from rnnops.cpu import CLANG, GENERIC, MKL, NATIVE, layer
from rnnops.cpu.plan import Packing
from rnnops.reference.bounds import expect
from support import specimens
from support.cpu_kernels import ODD_PLANS, assert_right, leeway
from support.declared import random_cell


class Tangled(rnnops.Cell):
    """Its first and last gates keep a and u apart. On a lane of zeros, it gives NaN."""

    gates = ("p", "q", "r")
    states = ("c", "n")
    vectors = ("v", "w")

    def step(self, a, u, state, vectors):
        c = math.tanh(a.p * math.sigmoid(u.p)) + vectors.v * state.c
        n = math.sigmoid(a.q + u.q + state.n) * (vectors.w / vectors.w)
        return {"h": math.tanh(c * n + a.r - u.r * state.h), "c": c, "n": n}


class Functions(rnnops.Cell):
    gates = ("x",)
    recurrent = False
    states = ("exp", "log", "sqrt", "softplus", "log_sigmoid")

    def step(self, a, u, state, vectors):
        return {"h": a.x} | {name: getattr(math, name)(a.x) for name in self.states}


FORMS = {
    "tangled": (Tangled(), {}),
    "tangled-heads": (Tangled(), {"heads": 6}),
    "tangled-projected": (Tangled(), {"heads": 2, "projected": True}),
    "slstm-heads": (SLSTMCell(), {"heads": 2}),
    "mingru": (MinGRUCell(), {}),
    "mingru-projected": (MinGRUCell(), {"projected": True, "bias": False}),
    "gru-heads": (GRUCell(), {"heads": 3}),
    "peepholes-heads": (LSTMCell(), {"heads": 6, "peepholes": True}),
    "projection-projected": (LSTMCell(), {"projection_size": 5, "projected": True}),
    "reset-before-projected": (GRUCell(reset_after=False), {"projected": True}),
}
RAGGED = {"lengths": (7, 0, 3, 6, 1, 0, 6), "steps": 8, "batch": 7}


def make(name, hidden, **more):
    cell, options = FORMS[name]
    if options.get("projected"):
        return RNN.random(cell, len(cell.gates) * hidden, hidden, **options, **more)
    return RNN.random(cell, 21, hidden, 2, **options, **more)


def arguments(rnn, **sizes):
    """With states that the cell can be in."""
    given = specimens.arguments(rnn, states=False, **sizes)
    _, h0, c0 = specimens.oracle(rnn)(given["x"][::-1])
    states = {"h0": h0, "c0": c0}
    return given | {k: v.astype(np.float32) for k, v in states.items() if v is not None}


def available(impl):
    if reason := impl.unavailable():
        pytest.skip(reason)
    return impl


def test_a_cell_that_is_defined_here():
    class Minimal(rnnops.Cell):
        gates = ("f", "n")

        def step(self, a, u, state, vectors):
            f = math.sigmoid(a.f + u.f)
            return {"h": (1 - f) * state.h + f * math.silu(a.n + f * u.n)}

    rnn = RNN.random(Minimal(), 5, 19, 2, direction="bidirectional")
    assert_right(rnnops.compile(rnn), arguments(rnn))


@pytest.mark.parametrize("seed", range(2))
def test_a_random_cell(seed):
    rnn = RNN.random(random_cell(seed), 5, 19, direction="bidirectional")
    assert_right(rnnops.compile(rnn), arguments(rnn))


@pytest.mark.parametrize("name", FORMS)
def test_heads_and_blocks_with_ragged_edges(name):
    for batch, hidden in enumerate((96, 6, 102, 54), start=1):
        rnn = make(name, hidden)
        assert_right(rnnops.compile(rnn), arguments(rnn, lengths=None, steps=3, batch=batch))


@pytest.mark.parametrize("impl", [CLANG, GENERIC, MKL], ids=lambda each: each.name)
def test_other_variants(impl):
    rnn = make("tangled-heads", 78, direction="bidirectional")
    assert_right(rnnops.compile(rnn, available(impl)), arguments(rnn))


def odd_plans(rnn):
    turns = [each for each in (1, 2, 3, 6) if rnn.heads % each == 0]
    plans = [each for each in ODD_PLANS if rnn.cell.recurrent or not each.fed]
    return [plan._replace(turns=turns[i % len(turns)]) for i, plan in enumerate(plans)]


@pytest.mark.parametrize("name", FORMS)
def test_any_plan_is_right_and_gives_the_same_bits(name, monkeypatch):
    rnn = make(name, 66, direction="bidirectional")
    given = arguments(rnn, **RAGGED)
    monkeypatch.setattr(layer, "plan_packing", lambda _, groups=1: Packing(3, groups))
    alone = rnnops.compile(rnn, threads=1)
    assert_right(alone, given)
    expected, pullback = alone.vjp(**given)
    gradients = specimens.gradient_arrays(pullback(*expected))
    for plan in odd_plans(rnn):
        back = plan._replace(fed=False)
        monkeypatch.setattr(layer, "plan_inference", lambda *_, plan=plan: plan)
        monkeypatch.setattr(layer, "plan_training", lambda *_, both=(plan, back): both)
        run = rnnops.compile(rnn)
        specimens.assert_all_close(run(**given), expected, leeway(NATIVE))
        found = run.vjp(**given)[1](*expected)
        specimens.assert_all_close(specimens.gradient_arrays(found), gradients, 1e-4)


@pytest.mark.parametrize("precision", ["int16", "bfloat16", "int8"])
@pytest.mark.parametrize("name", ["tangled-heads", "tangled-projected", "mingru"])
def test_lower_precisions(name, precision, monkeypatch):
    rnn = make(name, 66, direction="bidirectional")
    given = arguments(rnn, **RAGGED)
    expected = rnnops.compile(rnn, precision=precision, threads=1)(**given)
    inputs = [given.get(each) for each in ("x", "h0", "c0", "lengths")]
    judgement = expect(rnn, *inputs, precision).judge(expected)
    assert judgement.passed, judgement.account
    for plan in odd_plans(rnn):
        monkeypatch.setattr(layer, "plan_inference", lambda *_, plan=plan: plan)
        specimens.assert_all_close(rnnops.compile(rnn, precision=precision)(**given), expected, 0)


@pytest.mark.parametrize("name", FORMS)
def test_a_stream_gives_the_bits_of_the_whole_sequence(name):
    for hidden, batch in (18, 1), (252, 5):
        rnn = make(name, hidden)
        x = specimens.arguments(rnn, steps=30, batch=batch)["x"]
        whole = rnnops.compile(rnn, threads=1)(x)
        for threads in 1, 2, 3:
            stream = rnnops.compile(rnn, threads=threads).stream()
            y = np.concatenate([stream(chunk) for chunk in np.split(x, [1, 2, 3, 4, 4, 7, 25])])
            specimens.assert_all_close([y, stream.h, stream.c], whole, 0)


def test_a_head_does_not_see_another_s_nan():
    rnn = make("tangled-projected", 10)
    given = arguments(rnn, lengths=None)
    run = rnnops.compile(rnn)
    clean = run(**given).y
    given["h0"][..., 5:] = np.nan
    y = run(**given).y
    np.testing.assert_array_equal(y[..., :5], clean[..., :5])
    assert np.isnan(y[..., 5:]).all()


def test_reload_reads_the_vectors_too():
    rnn = make("tangled", 9)
    run, given = rnnops.compile(rnn, borrow=True), arguments(rnn)
    rnn.weights[1][0].vectors[...] *= -2
    run.kernel.reload_weights()
    assert_right(run, given)


@pytest.mark.parametrize("impl", [NATIVE, GENERIC], ids=lambda each: each.name)
def test_functions_keep_their_relative_accuracy_and_limits(impl):
    sizes = [np.geomspace(2e-38, 3e38, 4000), np.linspace(0, 90, 4000), np.linspace(0.5, 2, 999)]
    sizes = np.concatenate([*sizes, [88.72, 88.73, np.inf, np.nan]])
    x = np.concatenate([sizes, -sizes]).astype(np.float32)
    rnn = RNN(Functions(), [[rnnops.Weights(None, None)]], units=len(x))
    got = rnnops.compile(rnn, impl)(x[None, None]).c.reshape(-1, len(x))
    with np.errstate(all="ignore"):
        x = x.astype(np.float64)
        exact = [np.exp(x), np.log(x), np.sqrt(x), np.logaddexp(0, x), -np.logaddexp(0, -x)]
        np.testing.assert_allclose(got, np.float32(exact), rtol=4e-7, atol=3e-38)
