"""Paired products, on any CPU: they stay near the accuracy of plain ones, or give way to them."""

from dataclasses import replace

import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell, VanillaCell, Weights
from rnnops.cpu import GENERIC, NATIVE, FusedCPU, build, layer
from support import cpu_kernels, specimens
from support.cpu_kernels import CELLS, ODD_PLANS, assert_right, packing
from support.specimens import arguments

ROUNDING = 2.0**-24


@pytest.fixture(params=[NATIVE, GENERIC], ids=lambda each: each.name)
def impl(request, monkeypatch):
    """It pairs every product, however small."""
    monkeypatch.setattr(layer, "plan_packing", packing(paired=True))
    variant = request.param.variant
    if build.PAIRS not in variant.all_flags:
        variant = replace(variant, flags=(*variant.flags, build.PAIRS))
    return FusedCPU(request.param.name, variant)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def product(impl, x, weight, paired=True):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layer, "plan_packing", packing(paired))
        return cpu_kernels.product(impl, "float32", x, weight)


def errors(impl, x, weight, paired=True):
    """In roundings of the sum of the terms' sizes, which is what bounds a plain product's error."""
    wide = x.astype(np.float64)
    sizes = abs(wide) @ abs(weight.T)
    return abs(product(impl, x, weight, paired) - wide @ weight.T) / sizes / ROUNDING


def plain_places(impl, x, weight):
    """The rows and the columns whose results have a plain product's bits throughout."""
    same = product(impl, x, weight) == product(impl, x, weight, paired=False)
    return np.flatnonzero(same.all(1)).tolist(), np.flatnonzero(same.all(0)).tolist()


@pytest.mark.parametrize("name", CELLS)
def test_every_tile_and_ragged_edge(impl, name):
    cell, options = CELLS[name]
    for batch, hidden in enumerate((131, 64, 17, 100, 33, 76, 48, 1, 15, 47), start=1):
        rnn = RNN.random(cell, 140 - hidden, hidden, **options)
        assert_right(rnnops.compile(rnn, impl), arguments(rnn, lengths=None, steps=2, batch=batch))


@pytest.mark.parametrize("name", CELLS)
def test_any_plan_is_right_and_gives_the_same_bits_with_uneven_parts(impl, name, monkeypatch):
    cell, options = CELLS[name]
    rnn = RNN.random(cell, 53, 70, direction="bidirectional", **options)
    for matrix in rnn.weights[0][1].weight_ih, rnn.weights[0][0].weight_hh:
        matrix[20, ::2] = matrix[::2, 17] = 0
    given = arguments(rnn, lengths=(7, 0, 3, 6, 1, 0, 6), steps=8, batch=7)
    given["x"][::2, ::3, 1:] = given["h0"][:, 2, 1:] = 0
    expected = rnnops.compile(rnn, impl, threads=1)(**given)
    for plan in ODD_PLANS:
        both = plan, plan._replace(fed=False)
        monkeypatch.setattr(layer, "plan_inference", lambda *_, plan=plan: plan)
        monkeypatch.setattr(layer, "plan_training", lambda *_, both=both: both)
        run = rnnops.compile(rnn, impl)
        assert_right(run, given)
        specimens.assert_all_close(run(**given), expected, 0)


def test_the_gradient_of_a_long_input_comes_in_slabs(impl):
    rnn = RNN.random(GRUCell(), 20, 30)
    given = arguments(rnn, lengths=None, steps=3, batch=250)
    assert_right(rnnops.compile(rnn, impl, threads=1), given)


SPREAD = {
    "normal": lambda x, w: (x, w),
    "positive": lambda x, w: (abs(x), abs(w)),
    "offset": lambda x, w: (x + 50, w),
    "a third zeros": lambda x, w: (x * (x > -0.4), w),
    "rows of any size": lambda x, w: (x * np.geomspace(1e-18, 1e18, len(x))[:, None], w),
    "units of any size": lambda x, w: (x, w * np.geomspace(1e-18, 1e18, len(w))[:, None]),
}


@pytest.mark.parametrize("depth", [50, 256, 1000])
@pytest.mark.parametrize("name", SPREAD)
def test_spread_values_are_paired_with_about_a_plain_error(impl, name, depth):
    x, weight = (each.astype("f") for each in SPREAD[name](normal(40, depth), normal(64, depth)))
    assert len(plain_places(impl, x, weight)[0]) <= 2
    paired, plain = (np.linalg.norm(errors(impl, x, weight, each)) for each in (True, False))
    assert paired < 2 * plain


def spike(values, *places, size=1e6):
    values[..., places] *= size
    return values


FEATURES = np.geomspace(1e-12, 1e12, 96, dtype=np.float32)
UNEVEN = {
    "one-hot": lambda x, w: (np.eye(len(x), 96, dtype=np.float32), w),
    "an outlier": lambda x, w: (spike(x, 7), spike(w, 7, size=1e-6)),
    "unscaled features": lambda x, w: (x * FEATURES, w / FEATURES),
    "a pair of peaks": lambda x, w: (spike(np.sign(x), 3, 4, size=20), w),
    "one feature in 16": lambda x, w: (
        spike(x, *range(0, 96, 16), size=256),
        spike(w, *range(0, 96, 16), size=1 / 256),
    ),
    "identity": lambda x, w: (x, np.eye(len(w), 96, dtype=np.float32)),
    "blocks": lambda x, w: (spike(x, *range(48)), spike(w, *range(48), size=0)),
    "squares that overflow": lambda x, w: (x * 1e36, w / 100),
    "huge values that never meet": lambda x, w: (
        spike(x * 1e25, *range(48), size=0),
        spike(w * 1e25, *range(48, 96), size=0),
    ),
    "squares that vanish": lambda x, w: (x * 1e-30, w),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_uneven_values_get_the_plain_products_bits(impl, name):
    x, weight = UNEVEN[name](normal(20, 96), normal(32, 96))
    np.testing.assert_array_equal(product(impl, x, weight), product(impl, x, weight, paired=False))


def test_only_the_uneven_rows_and_strips_give_way(impl):
    x, weight = normal(40, 200), normal(48, 200)
    x[[3, 4, 29], 1:] = weight[21, ::2] = 0
    lanes = build.load(impl.variant).lanes
    strip = range(21 // lanes * lanes, 21 // lanes * lanes + lanes)
    assert plain_places(impl, x, weight) == ([3, 4, 29], [*strip])


def test_values_in_step_with_the_signs_give_way(impl):
    x = np.tile(np.float32([1, 1, 1, 1, -1, 1]), 500) + normal(8, 3000) / 20
    assert len(plain_places(impl, x, normal(32, 3000))[0]) == 8


@pytest.mark.parametrize("share", [0.03, 0.1, 0.15, 0.2])
def test_the_worst_values_that_count_as_even_lose_a_bounded_amount(impl, share):
    """The large inputs meet just the weights that are zero."""
    places = np.flatnonzero(np.random.default_rng(0).random(1500) < share)
    weight = spike(normal(32, 1500), *places, size=0)
    sizes = np.geomspace(1, 1e3, 30)
    worst = [
        errors(impl, spike(normal(8, 1500), *places, size=size), weight).max() for size in sizes
    ]
    assert max(worst) < 50
    assert worst[-1] < 5


def test_sparse_gradients_are_paired_only_with_dense_weights(impl, monkeypatch):
    dy = normal(1, 20, 300) * (normal(1, 20, 300, seed=1) > 0.8)

    def is_plain(weight):
        rnn, found = RNN(VanillaCell(), [[Weights(weight, np.zeros((300, 300)))]]), []
        for paired in True, False:
            monkeypatch.setattr(layer, "plan_packing", packing(paired))
            found.append(rnnops.compile(rnn, impl).vjp(np.zeros((1, 20, 32)))[1](dy).x)
        np.testing.assert_allclose(*found, atol=1e-4)
        return np.array_equal(*found)

    weight = normal(300, 32)
    assert not is_plain(weight)
    assert is_plain(weight * (normal(300, 32, seed=1) > -1.2))


def test_zeros_infinities_and_nan_come_out_as_from_a_plain_product(impl):
    x, weight = normal(14, 99), normal(64, 99)
    x[0] = weight[0] = 0
    for place in range(3):
        x[1 + place, place], x[4 + place, place], x[7 + place, place] = np.inf, -np.inf, np.nan
        weight[16 + 16 * place, place] = np.inf
    weight[5, 5] = np.nan
    paired, plain = (product(impl, x, weight, each) for each in (True, False))
    np.testing.assert_allclose(paired, plain, atol=1e-4)
    np.testing.assert_array_equal(paired == 0, plain == 0)


@pytest.mark.parametrize("neighbour", [0, 1e30, np.inf, np.nan])
def test_a_row_does_not_depend_on_its_neighbours(impl, neighbour):
    run, x = rnnops.compile(RNN.random(LSTMCell(), 60, 50), impl), normal(4, 9, 60)
    before = run(x).y
    x[:, 1::2, 6] = neighbour
    np.testing.assert_array_equal(run(x).y[:, ::2], before[:, ::2])


def test_a_call_gets_the_same_bits_whatever_sizes_came_before():
    rnn, x = RNN.random(LSTMCell(), 128, 128), normal(20, 5, 128)
    parts = [x, x[:1, :1], x[:, :1]]
    run = rnnops.compile(rnn)
    for part in parts * 2 + [x] * 3:
        specimens.assert_all_close(run(part), rnnops.compile(rnn)(part), 0)
