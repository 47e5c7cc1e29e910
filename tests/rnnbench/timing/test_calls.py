import gc
import itertools
import subprocess
import sys
import weakref
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import rnnops
from rnnbench.peers import resolve
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import parse
from rnnbench.timing.calls import timed_call
from rnnbench.timing.clock import Clock
from rnnbench.timing.evidence import SpotCheck, faults, judge
from rnnops.implementation import why_unavailable
from support import timed_kernels, timing_faults
from support.specimens import weight_arrays

TRAINING = "lstm-t3-n2-i3-h4-l2-bi-train"


@pytest.fixture(autouse=True)
def restore_thread_limits(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with threadpool_limits(None):
        yield


def posed(token):
    return problem_of(parse(token), "float32", seed=0)


def verdict(implementation, token):
    problem = posed(token)
    return judge(problem.expect(), timed_call(implementation, problem, 1).answer())


def test_a_single_step_carries_a_state():
    stream, sequence = posed("lstm-t1-n1-i3-h4"), posed("lstm-t2-n1-i3-h4")
    assert stream.h0.all()
    assert stream.c0.all()
    assert sequence.h0 is None


@pytest.mark.parametrize(
    "token", ["lstm-t1-n2-i5-h4-l2", "gru-t6-n4-i5-h4-bi-ragged", "lstm-t2-n2-i5-h4-stream"]
)
def test_a_kernels_bare_call_is_what_gets_timed_and_checked(token):
    class OnlyBare(timed_kernels.Bare):
        def finish(self, *_):
            raise AssertionError("the public call was made")

    assert verdict(OnlyBare(), token).passed
    assert not verdict(timing_faults.BareDoesLess(), token).passed


def test_a_bare_call_must_write_its_padding_every_time():
    class PadsOnce(timed_kernels.Bare):
        def write(self, room, result):
            np.copyto(room, result, where=result != 0)

    assert verdict(PadsOnce(), "gru-t6-n4-i5-h4").passed
    assert not verdict(PadsOnce(), "gru-t6-n4-i5-h4-ragged").passed


def test_a_models_own_state_is_passed_to_the_kernel():
    workload = parse("lstm-t3-n2-i3-h4")
    rnn = replace(workload.rnn(0), c0=np.full((1, 1, 4), 3.0, "f"))
    problem = problem_of(replace(workload, model=rnn), "float32", seed=0)
    answer = timed_call(timed_kernels.Plain(), problem, 1).answer()
    np.testing.assert_allclose(answer["outputs"][0], rnnops.compile(rnn)(problem.x).y, atol=1e-6)


def test_training_needs_a_backward_pass():
    with pytest.raises(rnnops.UnsupportedError, match="no backward pass"):
        timed_call(timed_kernels.Plain(), posed(TRAINING), 1)


@pytest.mark.parametrize("name", ["reference", "torch"])
def test_every_training_step_has_other_weights_on_every_side(name):
    pytest.importorskip("torch")
    call = timed_call(resolve(name), posed(TRAINING), 1)
    same_input, gradients = call.inputs.known(), []
    for _ in range(4):
        call.feed(same_input)
        gradients.append(weight_arrays(call.results(call.run())[1].weights))
    assert len(gradients[0]) == 4 * 4  # each direction of each layer
    for one, other in itertools.combinations(gradients, 2):
        assert not any(map(np.array_equal, one, other))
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
        "lstm-t1-n2-i3-h4-l2",
        "gru-t5-n3-i3-h4-l2-bi",
    ],
)
def test_timed_calls_follow_their_inputs_on_every_side(name, token):
    problem = posed(token)
    expectation, call = problem.expect(), timed_call(present(name), problem, 1)
    assert judge(expectation, call.answer()).passed
    spots = SpotCheck.of(expectation)
    assert faults(problem, spots, [Clock(call, spots.places).check()]) == [None]


def test_a_stream_that_drops_its_state_is_caught():
    class Forgetful(timed_kernels.Plain):
        def prepare(self, *arguments):
            kernel = super().prepare(*arguments)
            return lambda x, h0, c0, lengths: kernel(x, None, None, lengths)

    assert not verdict(Forgetful(), "gru-t1-n1-i3-h4-stream").passed


@pytest.mark.parametrize("mode", ["t4", "t4-stream", "t1-stream", "t4-ragged"])
@pytest.mark.parametrize(
    ("name", "precision"),
    [("openvino", "bfloat16"), ("onnxruntime", "int8"), ("torch", "bfloat16"), ("torch", "int8")],
)
def test_a_peer_at_a_lower_precision_really_computes_in_it(name, precision, mode):
    problem = problem_of(parse(f"lstm-n2-i64-h64-l2-{mode}"), precision, seed=0)
    if reason := present(name).unsupported(problem.rnn, precision):
        pytest.skip(reason)
    found = judge(problem.expect(), timed_call(present(name), problem, 1).answer())
    assert found.passed
    assert found.error > 1e-4


def test_a_kernel_and_its_weights_outlive_a_bare_call_that_holds_only_addresses():
    alive = []

    class Kernel:
        def bare_call(self, *arrays):
            return lambda: None

    class Addresses(timed_kernels.Plain):
        def prepare(self, rnn, precision, threads):
            kernel = Kernel()
            alive.extend(map(weakref.ref, [kernel, rnn.weights[0][0].weight_hh]))
            return kernel

    call = timed_call(Addresses(), posed("gru-t2-n1-i3-h4"), 1)
    gc.collect()
    assert call.run() is None
    assert [each() is not None for each in alive] == [True, True]


def test_an_openmp_that_prepare_loads_is_held_to_the_threads():
    script = """
import ctypes
from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import parse
from rnnbench.timing.calls import timed_call
from support.timed_kernels import Plain

class Late(Plain):
    def prepare(self, *arguments):
        Late.openmp = ctypes.CDLL("libgomp.so.1")
        return super().prepare(*arguments)

timed_call(Late(), problem_of(parse("gru-t2-n1-i3-h4"), "float32", seed=0), 3)
print(Late.openmp.omp_get_max_threads())
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"3\n"
