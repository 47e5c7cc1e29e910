import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import rnnops
from rnnbench.peers import resolve
from rnnbench.timing.calls import timed_call
from rnnbench.timing.problem import Problem, judge
from rnnbench.timing.workloads import parse
from rnnops.implementation import why_unavailable
from support import timed_kernels

TRAINING = "lstm-t3-n2-i3-h4-l2-bi-train"


@pytest.fixture(autouse=True)
def restore_thread_limits():
    with threadpool_limits(None):
        yield


def posed(token):
    return Problem.of(parse(token), "float32", seed=0)


def verdict(implementation, token):
    problem = posed(token)
    return judge(problem.expectation(), timed_call(implementation, problem, 1).answer())


def test_a_single_step_carries_a_state():
    stream, sequence = posed("lstm-t1-n1-i3-h4"), posed("lstm-t2-n1-i3-h4")
    assert stream.h0.all()
    assert stream.c0.all()
    assert sequence.h0 is None


def test_a_kernels_bare_call_is_what_gets_timed():
    calls = []

    class WithBareCall(timed_kernels.Plain):
        def prepare(self, *arguments):
            kernel = super().prepare(*arguments)
            kernel.bare_call = lambda x, lengths: lambda: calls.append(x.shape)
            return kernel

    timed_call(WithBareCall(), posed("gru-t3-n2-i5-h4"), 1).seconds(4)
    assert calls == [(3, 2, 5)] * 4


def test_training_needs_a_backward_pass():
    with pytest.raises(rnnops.UnsupportedError, match="no backward pass"):
        timed_call(timed_kernels.Plain(), posed(TRAINING), 1)


@pytest.mark.parametrize("name", ["reference", "torch"])
def test_every_training_step_has_other_weights_on_every_side(name):
    pytest.importorskip("torch")
    call = timed_call(resolve(name), posed(TRAINING), 1)
    step, gradients = call.run, []
    call.run = lambda: gradients.append(step())
    call.seconds(2)
    assert len(gradients[0]) == 1 + 4 * 4  # the input, and each direction of each layer
    assert not any(np.allclose(*pair) for pair in zip(*gradients, strict=True))
    assert verdict(resolve(name), TRAINING).passed


@pytest.mark.parametrize("kind", [timed_kernels.StaleWeights, timed_kernels.WrongGradient])
def test_a_fault_that_only_training_shows_is_caught(kind):
    pytest.importorskip("torch")
    assert verdict(kind(), TRAINING.removesuffix("-train")).passed
    assert not verdict(kind(), TRAINING).passed


def present(name):
    if reason := why_unavailable(implementation := resolve(name)):
        pytest.skip(reason)
    return implementation


@pytest.mark.parametrize(
    "name",
    [
        "reference",
        "onnxruntime",
        "openvino",
        "torch",
        "onnx:onnxruntime.backend",
    ],
)
@pytest.mark.parametrize(
    "token",
    [
        "lstm-t1-n2-i3-h4-l2-stream",
        "relu-t1-n1-i3-h4-nobias-stream",
        "gru-t3-n2-i3-h4-stream",
        "lstm-t6-n4-i3-h4-bi-ragged",
    ],
)
def test_streams_and_ragged_batches_are_right_on_every_side(name, token):
    assert verdict(present(name), token).passed


def test_a_stream_that_drops_its_state_is_caught():
    class Forgetful(timed_kernels.Plain):
        def prepare(self, *arguments):
            kernel = super().prepare(*arguments)
            return lambda x, h0, c0, lengths: kernel(x, None, None, lengths)

    assert not verdict(Forgetful(), "gru-t1-n1-i3-h4-stream").passed


def test_a_peers_timed_call_is_given_the_lengths():
    problem = posed("gru-t6-n4-i3-h4-ragged")
    y, _ = timed_call(present("onnxruntime"), problem, 1).run()
    assert list(y.any(axis=(1, 3)).sum(axis=0)) == list(problem.lengths)


@pytest.mark.parametrize("mode", ["", "-stream"])
@pytest.mark.parametrize(("name", "precision"), [("openvino", "bfloat16"), ("onnxruntime", "int8")])
def test_a_peer_at_a_lower_precision_really_computes_in_it(name, precision, mode):
    problem = Problem.of(parse(f"lstm-t4-n2-i64-h64-l2{mode}"), precision, seed=0)
    if reason := present(name).unsupported(problem.rnn, precision):
        pytest.skip(reason)
    found = judge(problem.expectation(), timed_call(present(name), problem, 1).answer())
    assert found.passed
    assert found.error > 1e-4
