import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import rnnops
from rnnbench.peers import resolve
from rnnbench.timing.calls import timed_call
from rnnbench.timing.problem import Problem, judge
from rnnbench.timing.workloads import parse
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
