"""The real kernel source and launch plans, run on the CPU against the conformance cases."""

import zlib
from dataclasses import dataclass
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Case, Outcome, default_cases
from rnnbench.conformance.trial import judge_case
from rnnops import RNN, LSTMCell, MinGRUCell
from rnnops.bounds import expect
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.cost import best_plan
from rnnops.cuda.equations import shipped_equations
from rnnops.cuda.weights import Converted
from rnnops.math import sigmoid, tanh
from support.cuda_plans import PATHS, built_paths, forcing, paths_taken, plans_on, problems_of
from support.declared import random_cell
from support.emulator import T4, TINY, Card, Emulated, EmulatedDevice

SHIPPED = list(shipped_equations())
USUAL = [each for each in SHIPPED if each.usual]
# A case for each of those. Clusters need whole chunks of units, and streaming needs many.
TOKENS = (
    *(f"{cell}-t3n11i5h24-bi" for cell in ("vanilla", "lstm", "gru", "darknet", "slstm", "ligru")),
    *(f"{cell}-t3n11i5h24-bi-clip" for cell in ("vanilla", "lstm", "gru")),
    *(f"{cell}-t11n3i5h24-bi" for cell in ("mingru", "minlstm")),
    "lstm-t3n11i5h24-bi-proj9",
    "gru-t3n11i5h24-bi-before",
    "slstm-t4n3i5h35-bi-heads5",
)


class Setting(NamedTuple):
    path: str
    precision: str
    card: Card = TINY
    chunks: int | None = None


def setting_for(equations, path):
    """Each is a build, so a cell has one on each path, which all tests share.

    The three usual cells make a Latin square: each path meets each precision and size of tile.
    """
    column = PATHS.index(path)
    if equations in USUAL:
        row = USUAL.index(equations)
        precision = list(FORMATS)[(column + row) % 3]
        chunks = (8, 16, 32)[(column - row) % 3] if column < 3 else None
    else:
        row, chunks = _lot(f"{equations.name} {equations.form} {equations.heads}"), None
        precision = "float32" if path in ("block", "scan") else list(FORMATS)[(column + row) % 3]
    on_t4 = path != "cluster" and (precision == "float16" or (precision == "float32" and row % 2))
    return Setting(path, precision, T4 if on_t4 else TINY, chunks)


def equations_of(case):
    return problems_of(case.shape.random(0))[0].equations


def fits(case, setting):
    path, precision, card, chunks = setting
    problems = problems_of(case.shape.random(0), precision)[: 1 + case.check.trains]
    return all(plans_on(path, each, max(case.batch, 1), card.limits, chunks) for each in problems)


def is_quick(case):
    """The guarded cases need a worker; the emulator has guards of its own."""
    return case.size <= 200_000 and case.cell_steps <= 40 and "guarded" not in case.check


def _lot(text):
    return zlib.crc32(text.encode())


def assert_passes(case, implementation, precision, **options):
    result = judge_case(case, implementation, precision, **options)
    assert result.outcome is Outcome.PASSED, f"{result.token}: {result.outcome} {result.message}"


def assert_passes_on(setting, case, **options):
    device = EmulatedDevice(setting.card)
    forced = Emulated(device, forcing(setting.path, setting.chunks))
    assert_passes(case, forced, setting.precision, **options)
    assert paths_taken(device.launches) == {setting.path}


@pytest.mark.conformance(where=is_quick)
def test_conforms(assert_conforms, conformance_case):
    """Each case takes one of the paths that it fits. Those in float32 show the most."""
    case, equations = conformance_case, equations_of(conformance_case)
    settings = [setting_for(equations, path) for path in built_paths(equations)]
    settings = [each for each in settings if fits(case, each)]
    settings += 2 * [each for each in settings if each.precision == "float32"]
    path, precision, card, chunks = settings[_lot(case.token) % len(settings)]
    device = EmulatedDevice(card)
    assert_conforms(Emulated(device, forcing(path, chunks)), precision)
    if case.steps * case.batch:
        assert paths_taken(device.launches) == {path}


def test_the_tokens_are_those_of_every_shipped_cell_and_form():
    assert {equations_of(Case.parse(each)) for each in TOKENS} == set(SHIPPED)


@pytest.mark.parametrize(
    ("token", "path"),
    [(token, path) for token in TOKENS for path in built_paths(equations_of(Case.parse(token)))],
)
def test_every_path_with_every_cell_that_it_is_built_for(token, path):
    token = token.replace("t3n11i5h24-bi", "t3n2i2h264") if path == "streamed" else token
    token += "-state-ragged-nanpad" + "-grad" * Case.parse(token).differentiable
    assert_passes_on(setting_for(equations_of(Case.parse(token)), path), token)


def test_a_path_that_does_not_fit_is_not_replaced_by_another():
    result = judge_case("lstm-t2n1i2h6", Emulated(EmulatedDevice(), forcing("cluster")))
    assert "no cluster plan fits" in result.message


@pytest.mark.parametrize(
    ("token", "precision", "path"),
    [
        ("lstm-t9n2i3h16", "float16", "block"),
        ("gru-t8n3i3h256", "float16", "grid"),
        ("lstm-t8n3i3h200", "float32", "grid"),
    ],
)
def test_the_plans_that_a_t4_is_given(token, precision, path):
    device = EmulatedDevice(T4)
    assert_passes(f"{token}-state-ragged-grad", Emulated(device, best_plan), precision)
    assert paths_taken(device.launches) == {path}


def test_a_t4_rounds_results_to_bfloat16_without_the_instruction():
    ties = np.arange(0, 2**32, 2**15, dtype=np.uint32)[::37]
    x = np.stack([ties - 1, ties, ties + 1, ties * 0 + 0x7F7FFFFF]).view(np.float32)
    converted = Converted(EmulatedDevice(T4), [x], FORMATS["bfloat16"])
    converted.load()
    with np.errstate(all="ignore"):
        wanted = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    got = converted._buffer.memory.view(ml_dtypes.bfloat16).astype(np.float32)
    np.testing.assert_array_equal(got.reshape(x.shape), wanted)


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
        paths = ("block", "stepwise") if case.heads == 1 else ("stepwise",)
        path = paths[_lot(case.token) % len(paths)]
        assert_passes(case, Emulated(EmulatedDevice(), forcing(path)), "float32")


@pytest.mark.parametrize(
    ("seed", "setting", "words"),
    [
        (0, Setting("stepwise", "float16", T4), "l2-bi-heads3"),
        (1, Setting("block", "float32"), "rev"),
        (2, Setting("grid", "float32", T4), "bi"),
        (3, Setting("scan", "float32"), "l2-bi"),
    ],
)
def test_random_cells_conform(seed, setting, words):
    token = f"randomcell-t6n4i3h9-{words}-state-ragged-nanpad-grad"
    assert_passes_on(setting, token, cells=[random_cell(seed)])


def test_a_grid_that_has_room_for_only_some_heads_at_once():
    device, token = EmulatedDevice(), "slstm-t4n3i5h35-bi-heads5-state-ragged-nanpad-grad"
    _, precision, *_ = setting_for(equations_of(Case.parse(token)), "grid")

    def two_blocks(problem, steps, batch, limits):
        return next(plan for plan in plans_on("grid", problem, batch, limits) if plan.blocks == 2)

    assert_passes(token, Emulated(device, two_blocks), precision)
    assert [grid[2] for launch, grid in device.launches if launch.cooperative] == 2 * [3, 3, 3, 1]


@pytest.mark.parametrize("projected", [False, True])
def test_the_gradient_of_x_may_be_left_out(projected):
    rnn = RNN.random(LSTMCell(), 32, 8, projected=projected)
    x, dy = np.ones((3, 2, 32), np.float32), np.ones((3, 2, 8), np.float32)
    run = rnnops.compile(rnn, Emulated(EmulatedDevice(), forcing("block", 32)))
    whole, without = (run.vjp(x, need_dx=each)[1](dy) for each in (True, False))
    assert without.x is None
    np.testing.assert_array_equal(without.weights[0][0].weight_hh, whole.weights[0][0].weight_hh)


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
        y, _, _ = Emulated(EmulatedDevice(), best_plan).prepare(rnn, "float32", 1)(
            x, None, None, None
        )
        np.testing.assert_array_equal(y, scale * x)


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
    limits = TINY.limits._replace(multiprocessors=3, shared_bytes=16 << 10, clusters=(1,))
    device = EmulatedDevice(TINY._replace(limits=limits))
    assert_passes(token, Emulated(device, planner), precision)


@pytest.mark.parametrize(
    ("path", "precision", "edit"),
    [
        ("block", "float32", ("persistent.cu", "    }\n    __syncthreads();", "    }")),
        ("block", "float32", ("tiles.cuh", "chunk / 4 * 4 + part", "part")),
        ("block", "bfloat16", ("tiles.cuh", "quarter * 8 + chunk % 2 * 4", "quarter * 8")),
        ("block", "float16", ("tiles.cuh", "a.z, a.w, b1", "a.z, a.w, b0")),
        ("cluster", "float32", ("exchange.cuh", "(step & 1) * buffer_bytes", "0")),
        ("cluster", "float32", ("exchange.cuh", "(layer.hidden - units)", "layer.hidden")),
        ("grid", "float32", ("exchange.cuh", "!= ~0u;", "!= 1;")),
        ("stepwise", "float32", ("site.cuh", "row < call.batch && (", "row <= call.batch && (")),
    ],
    ids=[
        "barrier",
        "index",
        "fragment",
        "sm_75",
        "one-buffer",
        "deadlock",
        "no-wait",
        "past-the-end",
    ],
)
def test_a_planted_fault_is_caught(path, precision, edit):
    card = T4 if precision == "float16" else TINY
    # In the smallest tile, `chunk / 4` is always 0, and so the faulty index would be right.
    faulty = Emulated(EmulatedDevice(card, edit), forcing(path, chunks=8))
    result = judge_case("lstm-t12n3i5h48-state", faulty, precision)
    assert result.outcome is Outcome.WRONG or "KernelFault" in result.message


@pytest.mark.parametrize("path", ["block", "stepwise"])
def test_reload_reads_weights_that_were_changed_in_place(path):
    rnn = RNN.random(LSTMCell(), 3, 8, direction="bidirectional")
    x = np.ones((3, 2, 3), np.float32)
    kernel = Emulated(EmulatedDevice(), forcing(path)).prepare(rnn, "bfloat16", 1)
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
