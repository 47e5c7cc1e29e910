import re
from types import SimpleNamespace

import numpy as np
import pytest

import rnnops
from rnnops import InputError
from support.specimens import COMMON, PROJECTED

X = np.zeros((5, 2, 3), np.float32)
NEVER_RUNS = SimpleNamespace(
    name="never",
    unsupported=lambda *_: None,
    prepare=lambda *_: lambda *_: pytest.fail("a kernel ran"),
)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"x": X[0]}, "x has shape (2, 3); expected (steps, batch, 3)"),
        ({"x": X[..., :2]}, "x has shape (5, 2, 2); expected (steps, batch, 3)"),
        ({"x": X.astype(int)}, "x has type int64; expected a floating type"),
        ({"x": X.astype(complex)}, "x has type complex128; expected a floating type"),
        ({"x": None}, "x is None; expected an array"),
        ({"x": [[[1.0]], [[1.0, 2.0]]]}, "x is not an array of numbers"),
        ({"h0": np.zeros((1, 2, 4))}, "h0 has shape (1, 2, 4); expected (1, 2, 2)"),
        ({"c0": np.zeros((2, 4))}, "c0 has shape (2, 4); expected (1, 2, 4)"),
        ({"lengths": [5]}, "lengths has shape (1,); expected (2,)"),
        ({"lengths": [1.0, 2.0]}, "lengths has type float64; expected integers"),
        ({"lengths": [5, 6]}, "lengths[1] is 6; expected 0 to 5"),
        ({"lengths": [-1, 5]}, "lengths[0] is -1; expected 0 to 5"),
        ({"lengths": [2**32 + 1, 5]}, "lengths[0] is 4294967297; expected 0 to 5"),
    ],
)
def test_a_bad_argument_is_named_before_any_kernel_runs(given, message):
    with pytest.raises(InputError, match=re.escape(message)):
        rnnops.compile(PROJECTED["projection"], NEVER_RUNS)(**{"x": X} | given)


def test_a_cell_state_for_a_cell_without_one():
    with pytest.raises(InputError, match="c0 is given for a gru cell"):
        rnnops.compile(COMMON["gru"], NEVER_RUNS)(X, c0=np.zeros((1, 2, 4)))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"dy": X}, "dy has shape (5, 2, 3); expected (5, 2, 4)"),
        ({"dh": np.zeros((1, 3, 4))}, "dh has shape (1, 3, 4); expected (1, 2, 4)"),
        ({"dc": np.zeros((1, 2, 4), bool)}, "dc has type bool"),
    ],
)
def test_a_bad_upstream_gradient(given, message):
    outputs, pullback = rnnops.compile(COMMON["lstm"]).vjp(X)
    with pytest.raises(InputError, match=re.escape(message)):
        pullback(**{"dy": outputs.y} | given)


def test_lists_and_half_precision_are_accepted():
    run = rnnops.compile(COMMON["gru"])
    for x in (X + 0.5).tolist(), (X + 0.5).astype(np.float16):
        np.testing.assert_array_equal(run(x).y, run(X + 0.5).y, strict=True)


@pytest.mark.parametrize("subclass", [np.ma.array, lambda array: array.view(np.recarray)])
def test_weights_of_a_subclass_become_plain_arrays(subclass):
    weights = COMMON["gru"].map_weights(subclass).weights[0][0]
    assert {type(each) for each in weights.arrays().values()} == {np.ndarray}


def test_a_numpy_type_is_not_taken_for_the_precision_that_it_equals():
    with pytest.raises(InputError, match=r"precision is dtype\('float32'\); expected one of"):
        rnnops.compile(COMMON["gru"], precision=np.dtype("float32"))
