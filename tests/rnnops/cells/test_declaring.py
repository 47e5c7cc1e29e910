import math
import pickle
import random
from dataclasses import FrozenInstanceError, dataclass, field, replace

import numpy as np
import pytest

import rnnops
from rnnops import RNN, Cell, DeclarationError, GRUCell, LSTMCell, Weights
from rnnops.cells import derivative, header
from rnnops.cells.differences import DerivativeError
from rnnops.implementation import Extended
from rnnops.math import exp, log, minimum, sigmoid, sqrt, tanh, where
from rnnops.reference import REFERENCE
from support.declared import IndRNN, Leaky, RandomCell, UserGRU, UserLSTM
from support.specimens import (
    arguments,
    assert_all_close,
    gradient_arrays,
    oracle,
    upstream_for,
    weight_arrays,
)


def cell_of(h, **declared):
    """A cell of one gate, g, whose new h is h(a.g, u.g, state)."""

    def step(self, a, u, state, vectors):
        return {"h": h(a.g, u.g, state)}

    return type("Mine", (Cell,), {"gates": ("g",), "step": step} | declared)()


def results(rnn, given):
    outputs, pullback = oracle(rnn).vjp(**given)
    return outputs, pullback(*upstream_for(outputs))


class Scaled(Leaky):
    scale: float = 1.0


def test_cells_are_values_with_or_without_the_decorator():
    assert len({Scaled(), Scaled(1.0), Scaled(scale=2.0), Leaky(), Leaky(), RandomCell(1)}) == 4
    assert pickle.loads(pickle.dumps(Scaled(2.0))) == Scaled(2.0)
    assert (Scaled.name, rnnops.SLSTMCell.name) == ("Scaled", "slstm")
    with pytest.raises(FrozenInstanceError):
        Scaled().scale = 3


@pytest.mark.parametrize(
    ("h", "sums"),
    [
        (lambda a, u, s: tanh(s.h + a + 1 + u), 1),
        (lambda a, u, s: tanh(-0.5 * a - u / 2), 1),
        (lambda a, u, s: tanh(a - u), 2),
        (lambda a, u, s: tanh(a + u) * a, 2),
        (lambda a, u, s: tanh(a), 2),
        (lambda a, u, s: u, 2),
    ],
)
def test_a_and_u_share_a_sum_only_if_they_are_only_added(h, sums):
    assert cell_of(h).traits.sums == sums


@pytest.mark.parametrize(("mine", "classic"), [(UserLSTM(), LSTMCell()), (UserGRU(), GRUCell())])
@pytest.mark.parametrize("heads", [1, 2])
def test_a_classic_cell_declared_anew_is_the_same(mine, classic, heads):
    for trait in ("recurrent_sums", "reads_h", "kinks"):
        assert getattr(mine.traits, trait) == getattr(classic.traits, trait)
    rnn = RNN.random(classic, 3, 4, 2, direction="bidirectional", heads=heads)
    (y, gradients), (my_y, my_gradients) = (
        results(each, arguments(rnn)) for each in (rnn, replace(rnn, cell=mine))
    )
    assert_all_close(
        [*my_y, *gradient_arrays(my_gradients)], [*y, *gradient_arrays(gradients)], 1e-12
    )


@pytest.mark.parametrize("projected", [False, True])
@pytest.mark.parametrize("cell", [Leaky(), IndRNN(), *map(RandomCell, range(6))], ids=repr)
def test_gradients_agree_with_differences(cell, projected):
    sizes = (4 * len(cell.gates), 4, 1) if projected else (3, 4, 2)
    options = {"heads": 1 + cell.recurrent, "projected": projected, "direction": "bidirectional"}
    rnn = RNN.random(cell, *sizes, **options).map_weights(np.float64)
    given = arguments(rnn, dtype=np.float64)
    outputs, gradients = results(rnn, given)
    names = [name for name in ("x", "h0", "c0") if name in given]

    def loss(nudge):  # along the direction cos(value), for every input and weight at once
        moved = {name: given[name] + nudge * np.cos(given[name]) for name in names}
        nudged = oracle(rnn.map_weights(lambda w: w + nudge * np.cos(w)))(**given | moved)
        pairs = zip(nudged, upstream_for(outputs), strict=True)
        return sum((value * pull).sum() for value, pull in pairs if value is not None)

    values = [*(given[name] for name in names), *weight_arrays(rnn.weights)]
    slopes = [each for each in gradient_arrays(gradients) if each is not None]
    traced = sum((np.cos(v) * slope).sum() for v, slope in zip(values, slopes, strict=True))
    assert traced == pytest.approx((loss(1e-7) - loss(-1e-7)) / 2e-7, rel=1e-5, abs=1e-6)


def test_a_fault_in_the_tracer_stops_the_reference(monkeypatch):
    monkeypatch.setitem(derivative._RULES, "tanh", lambda d, y, x: (d * (1 - y),))
    rnn = RNN.random(cell_of(lambda a, u, s: tanh(a + u)), 3, 4)
    with pytest.raises(DerivativeError, match=r"slope of Mine by a\.g"):
        results(rnn, arguments(rnn))


def twice_guarded(a, u, state):
    root = sqrt(a)
    return where(a > 1, root, 0) + where(a > 2, root, 0)


@pytest.mark.parametrize(
    "h",
    [
        lambda a, u, s: where(a > 0, sqrt(a) * log(a), 0),
        lambda a, u, s: minimum(exp(-1000 * a), 1),
        twice_guarded,
    ],
)
def test_an_unused_branch_leaks_nothing_into_a_gradient(h):
    rnn = RNN(cell_of(h), [[Weights(None, np.ones((1, 1)))]])
    assert results(rnn, {"x": np.full((1, 1, 1), -3.0)})[1].x.item() == 0


def test_idle_rows_leak_nothing_though_the_step_is_undefined_at_zero():
    rnn = RNN.random(cell_of(lambda a, u, s: sigmoid(a + u * log(s.h))), 3, 4)
    given = arguments(rnn) | {"h0": np.full((1, 3, 4), 0.5)}
    assert all(np.isfinite(each).all() for each in weight_arrays(results(rnn, given)[1].weights))


def test_the_header_follows_the_equations_alone():
    assert header(Scaled()) == header(Leaky()) != header(UserLSTM())
    assert header(cell_of(lambda a, u, s: np.float32(2) * a)) == header(
        cell_of(lambda a, u, s: a * 2)
    )


@pytest.mark.parametrize(
    ("h", "message"),
    [
        (lambda a, u, s: a if a > 0 else u, "cannot branch"),
        (lambda a, u, s: max(a, u), "cannot branch"),
        (lambda a, u, s: np.tanh(a), "NumPy's tanh"),
        (lambda a, u, s: np.where(a > 0, a, u), "NumPy's where"),
        (lambda a, u, s: math.exp(a), "math module"),
        (lambda a, u, s: a**2, r"no \*\*"),
        (lambda a, u, s: a - a.mean(), "layer normalisation"),
        (lambda a, u, s: a / np.std(a), "layer normalisation"),
        (lambda a, u, s: a * np.ones(4), "in `vectors`"),
        (lambda a, u, s: a * math.inf, "float32 can hold"),
        (lambda a, u, s: s.c, "no state 'c'; the cell has h"),
        (lambda a, u, s: a + "1", "a str is used"),
    ],
)
def test_a_bad_step_is_refused_with_its_line(h, message):
    line = h.__code__.co_firstlineno
    with pytest.raises(DeclarationError, match=f"test_declaring.py, line {line}, .*: .*{message}"):
        RNN.random(cell_of(h), 3, 4)


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"gates": ("f",)}, "no gate 'g'; the cell has f"),
        ({"gates": "g"}, "expected a tuple of names"),
        ({"gates": ()}, "0 gates; expected 1 to 8"),
        ({"gates": tuple("abcdefghi")}, "9 gates"),
        ({"gates": ("g", "g")}, "each name once"),
        ({"states": ("c",)}, "does not return 'c'"),
        ({"states": ("h",)}, "besides h"),
        ({"recurrent": False}, "u is None"),
        ({"step": Cell.step}, "has no step"),
        ({"step": lambda self, a, *_: a.g}, "expected a dictionary"),
        ({"step": lambda self, a, *_: {"h": a.g, "c": a.g}}, "returns 'c'"),
        ({"step": lambda self, a, *_: {"h": a.g * random.random()}}, "each time"),
        ({"step": lambda self, a, *_: {"h": sum(a.g * n for n in range(400))}}, "at most 500"),
        ({"__init__": lambda self: None}, "has an __init__"),
        ({"__annotations__": {"rates": list}, "rates": [1]}, "mutable"),
        ({"__annotations__": {"rates": list}, "rates": field(default_factory=list)}, "can change"),
    ],
)
def test_a_bad_declaration_is_refused(declared, message):
    with pytest.raises(DeclarationError, match=message):
        RNN.random(cell_of(lambda a, u, s: a + u, **declared), 3, 4)


def test_options_that_equality_would_overlook_are_refused():
    @dataclass(frozen=True, eq=False)
    class Blind(Leaky):
        rate: float = 1.0

    with pytest.raises(DeclarationError, match="eq=False"):
        RNN.random(Blind(), 3, 4)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RNN.random(Leaky(), 3, 4, heads=3), "divisor of 4"),
        (lambda: RNN.random(IndRNN(), 3, 4, heads=2), "not recurrent"),
        (lambda: RNN.random(LSTMCell(), 3, 4, heads=2, projection_size=2), "with a projection"),
        (lambda: RNN.random(Leaky(), 3, 4, projected=True), "expected 8"),
        (lambda: RNN.random(Leaky(), 8, 4, 2, projected=True), "expected one layer"),
        (lambda: RNN(IndRNN(), [[Weights(np.ones((4, 3)))]]), "vectors is None"),
        (lambda: RNN(rnnops.MinGRUCell(), [[Weights()]]), "units is None"),
    ],
)
def test_a_bad_form_is_refused(make, message):
    with pytest.raises(rnnops.InputError, match=message):
        make()


class WrittenForClassicCells:
    name, prepare = "old", REFERENCE.prepare

    def unsupported(self, rnn, precision):
        return None


@pytest.mark.parametrize(
    "rnn",
    [
        RNN.random(cell_of(lambda a, u, s: a + u, name="vanilla"), 3, 4),
        RNN.random(LSTMCell(), 3, 4, heads=2),
        RNN.random(GRUCell(), 12, 4, projected=True),
    ],
)
def test_a_new_kind_of_rnn_goes_only_where_it_is_known(rnn):
    with pytest.raises(rnnops.UnsupportedError, match="extended = True"):
        rnnops.compile(rnn, WrittenForClassicCells())
    assert rnnops.compile(rnn, Extended(WrittenForClassicCells()))(**arguments(rnn)).y.any()
    for export in (rnnops.to_cudnn, rnnops.to_onnx):
        with pytest.raises(rnnops.UnsupportedError, match="cannot express"):
            export(rnn)


@pytest.mark.parametrize("decorate", [lambda kind: kind, dataclass(frozen=True)])
def test_a_new_default_for_an_option_needs_its_type(decorate):
    class Scaled(Leaky):
        gain: float = 1.0

    @decorate
    class Untyped(Scaled):
        gain = 2.0

    @decorate
    class Typed(Scaled):
        gain: float = 2.0

    with pytest.raises(DeclarationError, match="Untyped sets the option gain without a type"):
        Untyped()
    assert Typed().gain == 2


def test_a_step_that_has_changed_since_its_first_use_is_refused():
    gain = 1.0
    cell = cell_of(lambda a, u, state: tanh(gain * a + u))
    rnnops.compile(RNN.random(cell, 2, 3), "reference")
    gain = 2.0
    with pytest.raises(DeclarationError, match="something else than when it was first used"):
        rnnops.compile(RNN.random(cell, 2, 3))
