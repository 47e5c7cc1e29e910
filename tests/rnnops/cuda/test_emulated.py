"""The real kernel source and launch plans, run on the CPU against the conformance cases."""

import zlib

import numpy as np
import pytest

from rnnbench.conformance import Outcome
from rnnbench.conformance.trial import judge_case
from rnnops import RNN, LSTMCell
from rnnops.bounds import expect
from rnnops.cuda.cost import best_plan
from support.cuda_plans import PATHS, forcing
from support.emulator import LIMITS, Emulated, EmulatedDevice

PRECISIONS = ("float32", "float16", "bfloat16")
DEVICE = EmulatedDevice()


@pytest.mark.conformance(max_size=200_000, where=lambda case: case.cell_steps <= 40)
def test_conforms(assert_conforms, conformance_case):
    """Each case takes one path at one precision, since each pairing is a build of its own."""
    lot = zlib.crc32(conformance_case.token.encode())
    precision = ("float32", "float32", "bfloat16")[lot // len(PATHS) % 3]
    assert_conforms(Emulated(DEVICE, forcing(PATHS[lot % len(PATHS)])), precision)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("path", PATHS)
def test_every_path_at_every_precision(path, precision):
    device = EmulatedDevice()
    sizes = "t3n3i2h264" if path == "streamed" else "t4n11i5h24"
    token = f"lstm-{sizes}-bi-state-ragged-nanpad-grad"
    result = judge_case(token, Emulated(device, forcing(path)), precision)
    assert result.outcome is Outcome.PASSED, result.message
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
    result = judge_case(token, Emulated(device, planner), precision)
    assert result.outcome is Outcome.PASSED, result.message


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
