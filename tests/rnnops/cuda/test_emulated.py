"""The real kernel source and launch plans, run on the CPU against the conformance cases."""

import zlib
from dataclasses import dataclass

import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Outcome, default_cases
from rnnbench.conformance.trial import judge_case
from rnnops import RNN, LSTMCell, MinGRUCell
from rnnops.bounds import expect
from rnnops.cuda.cost import best_plan
from rnnops.math import sigmoid, tanh
from support.cuda_plans import PATHS, forcing
from support.declared import random_cell
from support.emulator import LIMITS, Emulated, EmulatedDevice

PRECISIONS = ("float32", "float16", "bfloat16")
DEVICE = EmulatedDevice()


def is_quick(case):
    return case.size <= 200_000 and case.cell_steps <= 40


def _lot(text):
    return zlib.crc32(text.encode())


def assert_passes(case, implementation, precision, **options):
    result = judge_case(case, implementation, precision, **options)
    assert result.outcome is Outcome.PASSED, f"{result.token}: {result.outcome} {result.message}"


@pytest.mark.conformance(where=is_quick)
def test_conforms(assert_conforms, conformance_case):
    """Each case takes one path, and a cell one precision on it: each pairing is a build."""
    path = _lot(conformance_case.token) % len(PATHS)
    turn = path + _lot(conformance_case.shape.cell.name)
    precision = ("float32", "float32", "bfloat16")[turn % 3]
    assert_conforms(Emulated(DEVICE, forcing(PATHS[path])), precision)


def test_a_cell_that_is_declared_here_conforms():
    class Mixer(rnnops.Cell):
        gates = ("keep", "new", "out")
        states = ("fast", "slow")
        vectors = ("rate", "skip")

        def step(self, a, u, state, vectors):
            new = tanh(a.new + sigmoid(a.out) * u.new)
            fast = state.fast + sigmoid(a.keep + u.keep) * (new - state.fast)
            slow = state.slow + sigmoid(vectors.rate) * (fast - state.slow)
            h = sigmoid(u.out) * tanh(slow) + 0.5 * tanh(vectors.skip * state.h)
            return {"h": h, "fast": fast, "slow": slow}

    cases = [case for case in default_cases(cells=[Mixer()]) if is_quick(case)]
    assert sum("grad" in case.token for case in cases) > 10
    for case in cases:
        path = "grid" if case.heads > 1 else ("block", "stepwise")[_lot(case.token) % 2]
        assert_passes(case, Emulated(DEVICE, forcing(path)), "float32")


@pytest.mark.parametrize(
    ("seed", "path", "precision", "words"),
    [
        (0, "stepwise", "float16", "l2-bi-heads3"),
        (1, "block", "float32", "rev"),
        (2, "grid", "float32", "bi"),
        (3, "scan", "float32", "l2-bi"),
    ],
)
def test_random_cells_conform(seed, path, precision, words):
    device, cell = EmulatedDevice(), random_cell(seed)
    token = f"randomcell-t6n4i3h9-{words}-state-ragged-nanpad-grad"
    assert_passes(token, Emulated(device, forcing(path)), precision, cells=[cell])
    assert any(path in str(launch.variant) for launch, _ in device.launches)


@pytest.mark.parametrize(
    ("path", "precision"), [("block", "float32"), ("grid", "bfloat16"), ("stepwise", "float16")]
)
def test_heads_on_every_path(path, precision):
    """The grid has room for three of the ten chains at once, so its last launch is not full."""
    device, token = EmulatedDevice(), "slstm-t4n3i5h35-bi-heads5-state-ragged-nanpad-grad"
    assert_passes(token, Emulated(device, forcing(path)), precision)
    passes = [launch.variant for launch, _ in device.launches if "slstm" in str(launch.variant)]
    assert passes
    assert all(path in str(each) for each in passes)


def test_a_cell_with_no_recurrent_matrix_takes_one_launch_for_all_steps():
    device, x = EmulatedDevice(), np.ones((50, 3, 16), np.float32)
    rnn = RNN.random(MinGRUCell(), 16, 8, bias=False, projected=True)
    outputs = Emulated(device, best_plan).prepare(rnn, "float32", 1)(x, None, None, None)
    assert expect(rnn, x, None, None, None, "float32").judge(outputs).passed
    assert len(device.launches) == 1


def test_cells_that_differ_only_in_an_option_share_no_kernel():
    @dataclass(frozen=True)
    class Scaled(rnnops.Cell):
        gates = ("h",)
        recurrent = False
        scale: float

        def step(self, a, u, state, vectors):
            return {"h": self.scale * a.h}

    x = np.ones((1, 1, 2), np.float32)
    for scale in (2, 3):
        rnn = RNN.random(Scaled(scale), 2, 2, bias=False, projected=True)
        y, _, _ = Emulated(DEVICE, best_plan).prepare(rnn, "float32", 1)(x, None, None, None)
        np.testing.assert_array_equal(y, scale * x)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("path", PATHS)
def test_every_path_at_every_precision(path, precision):
    device = EmulatedDevice()
    sizes = "t3n3i2h264" if path == "streamed" else "t4n11i5h24"
    token = f"lstm-{sizes}-bi-state-ragged-nanpad-grad"
    assert_passes(token, Emulated(device, forcing(path)), precision)
    passes = [(launch, grid) for launch, grid in device.launches if "Lstm" in str(launch.variant)]
    assert passes
    for launch, grid in passes:
        assert path in str(launch.variant)
        assert path not in ("cluster", "grid") or grid[0] > 1


@pytest.mark.parametrize(
    ("token", "precision"),
    [
        ("gru-t3n2i4h136-state-grad", "bfloat16"),  # several slices for the tensor cores
        ("gru-t2n2i4h70-before-bi-state-ragged-grad", "float32"),
        ("lstm-t2n3i4h9-proj20-state-ragged-grad", "float32"),  # h wider than the gates
        ("vanilla-t2n300i2h8-bi-state-ragged-grad", "float32"),  # more rows than one launch takes
    ],
)
@pytest.mark.parametrize("planner", [forcing("grid"), best_plan], ids=["grid", "chosen"])
def test_sizes_that_need_several_slices_or_launches(token, precision, planner):
    device = EmulatedDevice(
        LIMITS._replace(multiprocessors=3, shared_bytes=16 << 10, clusters=(1,))
    )
    assert_passes(token, Emulated(device, planner), precision)


@pytest.mark.parametrize(
    ("path", "precision", "edit"),
    [
        ("block", "float32", ("persistent.cu", "    }\n    __syncthreads();", "    }")),
        ("block", "float32", ("tiles.cuh", "chunk / 4 * 4 + part", "part")),
        ("block", "bfloat16", ("tiles.cuh", "quarter * 8 + chunk % 2 * 4", "quarter * 8")),
        ("cluster", "float32", ("exchange.cuh", "(step & 1) * buffer_bytes", "0")),
        ("cluster", "float32", ("exchange.cuh", "(layer.hidden - units)", "layer.hidden")),
        ("grid", "float32", ("exchange.cuh", "!= ~0u;", "!= 1;")),
        ("stepwise", "float32", ("site.cuh", "row < call.batch && (", "row <= call.batch && (")),
    ],
    ids=["barrier", "index", "fragment", "one-buffer", "deadlock", "no-wait", "past-the-end"],
)
def test_a_planted_fault_is_caught(path, precision, edit):
    faulty = Emulated(EmulatedDevice(edit=edit), forcing(path))
    result = judge_case("lstm-t12n3i5h48-state", faulty, precision)
    assert result.outcome is Outcome.WRONG or "KernelFault" in result.message


@pytest.mark.parametrize("path", ["block", "stepwise"])
def test_reload_reads_weights_that_were_changed_in_place(path):
    rnn = RNN.random(LSTMCell(), 3, 8, direction="bidirectional")
    x = np.ones((3, 2, 3), np.float32)
    kernel = Emulated(DEVICE, forcing(path)).prepare(rnn, "bfloat16", 1)
    for _ in range(2):
        outputs, pullback = kernel.vjp(x, None, None, None, None)
        dy = np.ones_like(outputs[0])
        expected = expect(rnn, x, None, None, None, "bfloat16", upstream=(dy, None, None))
        assert expected.judge(outputs, pullback(dy, None, None)).passed
        rnn.map_weights(lambda array: np.negative(array, out=array))
        kernel.reload_weights()


def test_packed_weights_do_not_pile_up_with_the_batch_sizes_seen():
    device = EmulatedDevice()
    kernel = Emulated(device, forcing("block")).prepare(RNN.random(LSTMCell(), 3, 8), "float32", 1)
    alive = []
    for batch in range(1, 25):
        kernel(np.ones((1, batch, 3), np.float32), None, None, None)
        alive.append(len(device.allocations))
    assert alive[-1] == alive[11]
