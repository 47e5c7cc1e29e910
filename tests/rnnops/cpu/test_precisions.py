"""int16, bfloat16 and int8, with the processor's dot-product instructions and without."""

import ml_dtypes
import numpy as np
import pytest

import rnnops
from rnnops import RNN, LSTMCell, VanillaCell
from rnnops.bounds import expect
from rnnops.cpu import AVX2, CLANG, GENERIC, MKL, NATIVE, FusedCPU, Variant, layer
from support import specimens
from support.cpu_kernels import CELLS, ODD_PLANS, product
from support.specimens import arguments

lower = pytest.mark.parametrize("precision", ["int16", "bfloat16", "int8"])
generator = np.random.default_rng(0)
# The other ways in which x86 processors multiply bytes.
OTHER_BYTES = [
    FusedCPU("avx-vnni", Variant(None, ("-march=x86-64-v3", "-mavxvnni"), ("avx_vnni",))),
    FusedCPU("avx512bw", Variant(None, ("-march=x86-64-v4",), ("avx512bw", "avx512vl"))),
]


@pytest.fixture(params=[NATIVE, CLANG, AVX2, GENERIC], ids=lambda each: each.name)
def impl(request):
    if reason := request.param.unavailable():
        pytest.skip(reason)
    return request.param


@pytest.fixture(params=[NATIVE, CLANG, AVX2, GENERIC, *OTHER_BYTES], ids=lambda each: each.name)
def bytewise(request):
    if reason := request.param.unavailable():
        pytest.skip(reason)
    return request.param


def assert_right(run, given):
    inputs = [given.get(name) for name in ("x", "h0", "c0", "lengths")]
    judgement = expect(run.rnn, *inputs, run.precision).judge(run(**given))
    assert judgement.passed, judgement.account


@lower
@pytest.mark.parametrize("name", CELLS)
def test_every_tile_height_and_ragged_edge(impl, precision, name):
    cell, options = CELLS[name]
    for batch, hidden in enumerate((131, 64, 17, 98, 33, 76, 1), start=1):
        rnn = RNN.random(cell, 140 - hidden, hidden, **options)
        given = arguments(rnn, lengths=None, steps=2, batch=batch)
        assert_right(rnnops.compile(rnn, impl, precision), given)


@lower
@pytest.mark.parametrize("name", CELLS)
def test_any_plan_gives_the_same_bits(impl, precision, name, monkeypatch):
    cell, options = CELLS[name]
    rnn = RNN.random(cell, 21, 70, direction="bidirectional", **options)
    given = arguments(rnn, lengths=(7, 0, 3, 6, 1, 0, 6), steps=8, batch=7)
    expected = rnnops.compile(rnn, impl, precision, threads=1)(**given)
    for plan in ODD_PLANS:
        monkeypatch.setattr(layer, "plan_inference", lambda *_, plan=plan: plan)
        specimens.assert_all_close(rnnops.compile(rnn, impl, precision)(**given), expected, 0)


@pytest.mark.parametrize("depth", [1, 2, 3, 31, 64, 77])
def test_bfloat16_rounds_both_operands_to_nearest_even(impl, depth):
    x, weight = (generator.standard_normal((rows, depth), np.float32) for rows in (5, 19))
    x[0, 0], x[1, 0] = 1 + 2**-8, 1 + 3 * 2**-8  # ties
    rounded = [each.astype(ml_dtypes.bfloat16).astype(np.float64) for each in (x, weight)]
    got = product(impl, "bfloat16", x, weight)
    np.testing.assert_allclose(got, rounded[0] @ rounded[1].T, atol=1e-5)


@pytest.mark.parametrize("depth", [2, 3, 5, 64, 77])
def test_int8_is_exact_on_its_own_grid_at_each_row_s_scale(bytewise, depth):
    """Each even weight and the next add up to at most 127, so every processor has this grid."""
    codes = generator.integers(-63, 64, (19, depth))
    codes[:, :2], codes[::2, :2] = (127, 0), (100, -127)
    levels = generator.integers(0, 256, (5, depth))
    levels[:, :2] = 255
    levels[1:, -1] = 0
    levels[1:] -= np.array([[0], [255], [128], [7]])
    weight = codes * 2.0 ** np.arange(-9, 10)[:, None]
    x = levels * 2.0 ** np.array([[-30], [0], [3], [20], [-2]])
    got = product(bytewise, "int8", x.astype(np.float32), weight.astype(np.float32))
    np.testing.assert_allclose(got, x @ weight.T, rtol=1e-6)


def test_no_pair_of_int8_products_saturates(bytewise):
    """The largest inputs meet pairs of large weights, which round up as often as down."""
    weight = generator.uniform(0.5, 1, (64, 2)) * generator.choice([-1, 1], (64, 1))
    got = product(bytewise, "int8", np.ones((1, 2), np.float32), weight.astype(np.float32))
    np.testing.assert_allclose(got[0], weight.sum(axis=1), rtol=1.01 / 127)


@pytest.mark.parametrize("depth", [1, 2, 3, 64, 77, 1000])
def test_int16_keeps_each_product_within_half_a_step_of_each_row(impl, depth):
    """Rows that point the same way have the largest sums, and would show an overflow."""
    rows = generator.standard_normal((7, depth))
    rows[0], rows[1, 0], rows[2] = 1, 1e3, 0
    x = (rows * 2.0 ** np.array([[-100], [-45], [0], [-30], [39], [70], [100]])).astype(np.float32)
    weight = np.concatenate([rows, -rows]).astype(np.float32)

    def half_step(array):
        return np.maximum(abs(array).max(1) / 32767, np.linalg.norm(array, axis=1) / 46000) / 2

    got = product(impl, "int16", x, weight)
    x, weight = x.astype(float), weight.astype(float)
    allowed = np.outer(half_step(x), abs(weight).sum(1)) + np.outer(
        abs(x).sum(1), half_step(weight)
    )
    assert (abs(got - x @ weight.T) <= 1.02 * allowed).all()


def test_int16_is_about_as_accurate_as_float16_operands():
    x, weight = (generator.standard_normal((rows, 1024), np.float32) for rows in (16, 64))
    exact = x.astype(float) @ weight.T
    halves = x.astype(np.float16).astype(float) @ weight.astype(np.float16).T
    error = np.linalg.norm(product(NATIVE, "int16", x, weight) - exact)
    assert error < 1.5 * np.linalg.norm(halves - exact)


def test_several_infinities_do_not_overflow_int16_sums(impl):
    x = np.full((1, 9), np.inf, np.float32)
    weight = np.array([[1e-3] * 9, [-1e-3] * 9], np.float32)
    np.testing.assert_allclose(product(impl, "int16", x, weight), [[3.06e36, -3.06e36]], rtol=0.01)


@pytest.mark.parametrize("precision", ["int16", "int8"])
def test_the_longest_row_is_summed_without_overflow(impl, precision):
    ones = np.ones((1, 2**16), np.float32)
    np.testing.assert_allclose(product(impl, precision, ones, -ones), -(2**16), rtol=1 / 127)
    with pytest.raises(rnnops.UnsupportedError, match="at most 65,536 values, not 65,537"):
        rnnops.compile(RNN.random(VanillaCell(), 2**16 + 1, 1), impl, precision)


@lower
@pytest.mark.parametrize("neighbour", [0.0, 1e-42, 1e30, np.inf, np.nan])
def test_a_row_does_not_depend_on_its_neighbours(impl, precision, neighbour):
    run = rnnops.compile(RNN.random(LSTMCell(), 21, 40, 2), impl, precision)
    x = generator.standard_normal((6, 3, 21), np.float32)
    alone = run(x[:, 1:2]).y
    x[2:, ::2, 20] = neighbour
    y = run(x).y
    np.testing.assert_array_equal(y[:, 1:2], alone)
    assert np.isnan(y[2:, 0]).all() == np.isnan(neighbour)


@lower
def test_training_and_mkl_are_refused(precision):
    rnn = specimens.COMMON["gru"]
    with pytest.raises(rnnops.UnsupportedError, match="train in float32"):
        rnnops.compile(rnn, precision=precision).vjp(**arguments(rnn))
    assert precision in MKL.unsupported(rnn, precision)
