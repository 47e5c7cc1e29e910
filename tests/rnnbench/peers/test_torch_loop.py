"""The PyTorch loop for declared cells: its results, its timed calls and how lean it is."""

import numpy as np
import pytest

pytest.importorskip("torch")

import torch

import rnnops
from rnnbench.peers import resolve
from rnnbench.peers.names import TARGETS
from rnnbench.peers.torch import AsTorchLayers
from rnnops import GRUCell, LiGRUCell, LSTMCell, MinGRUCell, MinLSTMCell, SLSTMCell
from rnnops.implementation import Extended, why_unsupported
from rnnops.math import softplus, where
from rnnops.reference import REFERENCE
from support.declared import IndRNN, Leaky, UserGRU, random_cell
from support.specimens import assert_all_close, gradient_arrays, oracle, upstream_for, weight_arrays


class Awkward(rnnops.Cell):
    """States that are a number, a vector, a comparison, an input and each other's old values."""

    gates = ("p", "q")
    states = ("one", "own", "sign", "seen", "left", "right")
    vectors = ("v",)

    def step(self, a, u, state, vectors):
        older = state.one + state.own * state.sign + state.seen + state.left
        h = state.h + where(u.p, 0.25, 0.5) * (softplus(a.q + u.q + 21) / 21 - state.h)
        kept = {"one": 1, "own": vectors.v * 2, "sign": older > 0, "seen": a.p}
        return kept | {"h": h + older / 8, "left": state.right, "right": state.left + h}


def made(cell, inputs=3, *sizes, **options):
    return rnnops.RNN.random(cell, inputs, 4, *sizes, **options)


RNNS = {
    "slstm-heads-stack-both": made(SLSTMCell(), 3, 2, heads=2, direction="bidirectional"),
    "ligru-projected-reverse": made(LiGRUCell(), 8, projected=True, direction="reverse"),
    "mingru-no-arrays": made(MinGRUCell(), 8, projected=True, bias=False),
    "minlstm-stack": made(MinLSTMCell(), 3, 2),
    "indrnn": made(IndRNN()),
    "leaky-heads": made(Leaky(), heads=4, bias=False),
    "gru-heads": made(UserGRU(), heads=2),
    "awkward": made(Awkward()),
    **{f"random{seed}": made(random_cell(seed)) for seed in range(4)},
}
TIMED = ["slstm-heads-stack-both", "minlstm-stack", "leaky-heads"]


def sequence(rnn, steps=4, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal((steps, 3, rnn.input_size)).astype(dtype)


def kernel_of(rnn, impl=None):
    return rnnops.compile(rnn, impl or resolve("torch"), threads=1).kernel


@pytest.mark.parametrize("name", RNNS)
def test_outputs_and_gradients(name):
    rnn = RNNS[name]
    run, x = rnnops.compile(rnn, resolve("torch"), "float64", threads=1), sequence(rnn)
    _, h0, c0 = oracle(rnn)(sequence(rnn, seed=1))
    for given in ((x,), (x[:1], h0), (x, h0, c0, [2, 4, 1])):
        expected, expected_pullback = oracle(rnn).vjp(*given)
        assert_all_close(run(*given), expected, 1e-12)
        upstream = upstream_for(expected)
        got, wanted = run.vjp(*given)[1](*upstream), expected_pullback(*upstream)
        assert_all_close(gradient_arrays(got), gradient_arrays(wanted), 1e-11)


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.parametrize("lengths", [None, np.array([2, 4, 1])])
def test_a_timed_call_follows_its_input(name, lengths):
    rnn = RNNS[name]
    x = sequence(rnn, dtype=np.float32)
    call = kernel_of(rnn).runtime_call(x, None, None, lengths)
    call.run()
    x *= -2
    if call.load:
        call.load()
    assert_all_close(call.results(call.run()), oracle(rnn)(x, lengths=lengths), 2e-5)


@pytest.mark.parametrize("name", ["minlstm-stack", "leaky-heads"])
@pytest.mark.parametrize("steps", [1, 2])
def test_a_timed_stream_carries_its_states(name, steps):
    rnn = RNNS[name]
    whole, x = sequence(rnn), sequence(rnn, steps, np.float32)
    call = kernel_of(rnn).runtime_stream(x)
    for chunk in np.split(whole, len(whole) // steps):
        x[...] = chunk
        got = call.results(call.run())
    y, h, c = oracle(rnn)(whole)
    assert_all_close(got, (y[-steps:], h, c), 2e-5)


@pytest.mark.parametrize("name", TIMED)
@pytest.mark.parametrize("impl", [None, AsTorchLayers(REFERENCE)], ids=["loop", "Recurrent"])
def test_timed_training_follows_its_weights(name, impl):
    rnn = RNNS[name]
    x, kernel = sequence(rnn, dtype=np.float32), kernel_of(rnn, impl)
    outputs, pullback = oracle(rnn.map_weights(np.negative)).vjp(x)
    dy = upstream_for(outputs)[0].astype(np.float32)
    call = kernel.runtime_training(x, None, None, dy)
    call.run()
    for each in kernel.parameters():
        each.data.neg_()
    got, dx, weights = call.results(call.run())
    expected = pullback(dy)
    assert_all_close([*got, dx], [*outputs, expected.x], 1e-4)
    assert_all_close(weight_arrays(weights), weight_arrays(expected.weights), 1e-4)


@pytest.mark.parametrize(
    ("cell", "each_step"),
    [
        (MinGRUCell(), ["lerp"]),
        (MinLSTMCell(), ["addcmul"]),
        (IndRNN(), ["addcmul", "relu"]),
        (LiGRUCell(), ["addmm", "chunk", "lerp", "relu", "sigmoid"]),
    ],
)
def test_the_loop_holds_no_more_than_one_written_by_hand(cell, each_step):
    def operations(steps):
        rnn = made(cell)
        call = kernel_of(rnn).runtime_call(sequence(rnn, steps, np.float32), None, None, None)
        with torch.jit.optimized_execution(False), torch.autograd.profiler.profile() as profile:
            call.run()
        events = (e for e in profile.function_events if e.name.startswith("aten::"))
        return [e.name[6:] for e in events if not e.cpu_parent or "::" not in e.cpu_parent.name]

    more = operations(3)
    for each in operations(2):
        more.remove(each)
    assert sorted(more) == each_step


def test_what_the_loop_cannot_do_is_unsupported():
    rnn = RNNS["indrnn"]
    assert "int8" in resolve("torch").unsupported(rnn, "int8")
    with pytest.raises(rnnops.UnsupportedError, match="no steps"):
        rnnops.compile(rnn, resolve("torch"))(sequence(rnn, 0))


@pytest.mark.parametrize("spec", [*TARGETS, "torch:rnnops.torch", "onnx:onnxruntime.backend"])
def test_every_other_claim_to_a_new_kind_of_rnn_is_refused_with_its_name(spec):
    class Impostor(Leaky):
        name = "lstm"

    classic = [made(LSTMCell(), heads=2), made(GRUCell(), 12, projected=True)]
    for rnn in classic + ([] if spec == "torch" else [made(SLSTMCell()), made(Impostor())]):
        for peer in (resolve(spec), Extended(resolve(spec))):
            assert rnn.extension in why_unsupported(peer, rnn, "float32")
