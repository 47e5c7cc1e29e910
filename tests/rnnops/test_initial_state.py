"""An RNN's own initial state gives what the same state gives as an argument, by every way in."""

import pickle
from dataclasses import replace

import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell
from rnnops.bounds import expect
from rnnops.reference import REFERENCE
from support.specimens import assert_all_close

PLAIN = RNN.random(LSTMCell(), 3, 5, 2, projection_size=4)
GENERATOR = np.random.default_rng(0)
X = GENERATOR.standard_normal((6, 3, 3), np.float32)
H0, C0 = GENERATOR.standard_normal((2, 3, 4)), GENERATOR.standard_normal((2, 1, 5))
STORING = replace(PLAIN, h0=np.asfortranarray(H0), c0=np.asfortranarray(C0))
STATES = {"h0": H0, "c0": C0.repeat(3, axis=1)}


@pytest.mark.parametrize("impl", ["native", "reference"])
@pytest.mark.parametrize("batch_first", [False, True])
def test_each_state_is_used_when_a_call_omits_it(impl, batch_first):
    run, plain = (rnnops.compile(rnn, impl, batch_first=batch_first) for rnn in (STORING, PLAIN))
    x = X.swapaxes(0, 1) if batch_first else X
    others = {name: np.float32(-state) for name, state in STATES.items()}
    for _ in range(2):  # the later calls take the short way
        for given in ({}, {"h0": others["h0"]}, {"c0": others["c0"]}, others):
            assert_all_close(run(x, **given), plain(x, **STATES | given), 0)
    assert_all_close(run(x, lengths=[0, 6, 2]), plain(x, **STATES, lengths=[0, 6, 2]), 0)


def test_gradients_are_those_of_each_row():
    outputs, pullback = rnnops.compile(STORING).vjp(X)
    expected, expected_pullback = rnnops.compile(PLAIN).vjp(X, **STATES)
    assert_all_close(outputs, expected, 0)
    assert_all_close(pullback(outputs.y)[:3], expected_pullback(outputs.y)[:3], 0)


@pytest.mark.parametrize("rows", [None, [2], [0, 1]])
@pytest.mark.parametrize("chained", [False, True])
def test_a_stream_starts_from_it_and_is_reset_to_it(rows, chained):
    stream = rnnops.compile(rnnops.Network([STORING]) if chained else STORING).stream()
    plain = rnnops.compile(PLAIN).stream(**STATES)
    for _ in range(2):
        for step in np.split(X, len(X)):
            np.testing.assert_array_equal(stream(step), plain(step))
        stream.reset(rows)
        plain.reset(rows)


def test_a_compiled_rnn_has_its_own_copy_which_is_pickled_with_it():
    rnn = replace(STORING, h0=np.float32(H0))
    run = rnnops.compile(rnn)
    rnn.h0[...] = 0
    for each in (run, pickle.loads(pickle.dumps(run))):
        assert_all_close(each(X), rnnops.compile(PLAIN)(X, **STATES), 0)


def test_an_implementation_gets_it_only_as_an_argument_that_it_may_spoil():
    class Careless:
        name = "careless"

        def unsupported(self, rnn, precision):
            return "it has a state" if rnn.initial_state else None

        def prepare(self, rnn, precision, threads):
            assert not rnn.initial_state

            def kernel(x, h0, c0, lengths):
                outputs = REFERENCE.prepare(rnn, precision, threads)(x, h0, c0, lengths)
                h0[...] = c0[...] = 0
                return outputs

            return kernel

    run = rnnops.compile(STORING, Careless(), "float64")
    for _ in range(2):
        assert_all_close(run(X), rnnops.compile(PLAIN, "reference", "float64")(X, **STATES), 0)


def test_the_judge_expects_it(monkeypatch):
    expectation = expect(STORING, X, None, None, None, "float32")
    assert not expectation.judge(rnnops.compile(PLAIN)(X)).passed
    monkeypatch.setenv("RNNOPS_CHECK", "1")
    assert expectation.judge(rnnops.compile(STORING)(X)).passed


def test_a_state_for_another_batch_is_refused_only_when_it_is_needed():
    run, x, h0 = rnnops.compile(STORING), X[:, :2], np.float32(H0[:, :2])
    for _ in range(3):
        assert_all_close(run(x, h0), rnnops.compile(PLAIN)(x, h0, STATES["c0"][:, :2]), 0)
    with pytest.raises(rnnops.InputError, match="batch of 2; expected 3, the rows of the h0"):
        run(x)


def test_mapping_the_weights_keeps_it():
    np.testing.assert_equal(STORING.map_weights(np.negative).initial_state, {"h0": H0, "c0": C0})
    assert "h0 of shape (2, 3, 4)" in repr(STORING)


@pytest.mark.parametrize(
    ("rnn", "states", "message"),
    [
        (PLAIN, {"h0": C0}, r"h0 has shape \(2, 1, 5\); expected \(2, 1 or batch, 4\)"),
        (PLAIN, {"c0": C0[:, 0]}, "c0 has shape"),
        (PLAIN, {"c0": C0[:, :0]}, "c0 has shape"),
        (PLAIN, {"h0": H0.astype(int)}, "h0 has type int64"),
        (PLAIN, {"h0": H0, "c0": np.ones((2, 2, 5))}, "c0 has 2 rows; expected 1 or 3"),
        (RNN.random(GRUCell(), 3, 5, 2), {"c0": C0}, "c0 is given for a gru"),
    ],
)
def test_a_state_that_cannot_be_the_rnns_is_refused(rnn, states, message):
    with pytest.raises(rnnops.InputError, match=message):
        replace(rnn, **states)
