"""From its third call of one shape on, a compiled RNN takes a short way. Nothing may show it."""

import pickle
import weakref

import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell
from support import specimens
from support.specimens import arguments

RNNS = {
    "lstm": RNN.random(LSTMCell(), 3, 5),
    "gru-stack": RNN.random(GRUCell(), 3, 5, 3, direction="bidirectional"),
    "projected-stack": RNN.random(LSTMCell(), 3, 5, 2, projection_size=2),
}


def warmed(rnn, given, **options):
    run = rnnops.compile(rnn, **options)
    for _ in range(2):
        run(**given)
    return run


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("name", RNNS)
def test_it_gives_what_the_long_way_gives(name, batch_first):
    rnn = RNNS[name]
    given = arguments(rnn, lengths=None, steps=4, batch=3)
    given = {key: each.astype(np.float32) for key, each in given.items() if each is not None}
    if batch_first:
        given["x"] = given["x"].swapaxes(0, 1)
    run = warmed(rnn, given, batch_first=batch_first)
    run.kernel = None  # which the long way needs
    strided = {key: np.asfortranarray(-each) for key, each in given.items()}
    calls = [given, strided, {"x": given["x"]}]
    results = [run(**call) for call in calls]
    for call, got in zip(calls, results, strict=True):
        specimens.assert_all_close(got, rnnops.compile(rnn, batch_first=batch_first)(**call), 0)


def test_any_other_call_is_still_checked_and_converted():
    rnn, x, state = RNNS["lstm"], np.ones((2, 1, 3), np.float32), np.ones((1, 1, 5), np.float32)
    for call in (
        {"x": x.astype(np.float64)},
        {"x": x.astype(">f4")},
        {"x": x.tolist()},
        {"x": x[:1]},
        {"x": x, "h0": state.astype(np.float16)},
        {"x": x, "c0": state.astype(np.float64)},
        {"x": x, "lengths": [1]},
    ):
        specimens.assert_all_close(warmed(rnn, {"x": x})(**call), rnnops.compile(rnn)(**call), 0)
    for name in ("h0", "c0"):
        with pytest.raises(rnnops.InputError, match=f"{name} has shape"):
            warmed(rnn, {"x": x})(x, **{name: state[..., :4]})
    with pytest.raises(rnnops.InputError, match="c0 is given"):
        warmed(RNN.random(GRUCell(), 3, 5), {"x": x})(x, state, state)


def test_an_unpickled_input_takes_it_too():
    x = np.ones((2, 1, 3), np.float32)
    sent = pickle.loads(pickle.dumps(x))
    run = warmed(RNNS["lstm"], {"x": sent})
    run.kernel = None
    specimens.assert_all_close(run(sent), run(x), 0)


def test_training_lets_go_of_the_weights_that_it_holds():
    x = np.ones((2, 1, 3), np.float32)
    run = warmed(RNNS["lstm"], {"x": x})
    held = weakref.ref(run.repeats.call)
    run.vjp(x)
    assert held() is None


@pytest.mark.parametrize("checked", ["0", "1"])
@pytest.mark.parametrize("streamed", [False, True])
def test_it_follows_every_reload_of_the_weights(streamed, checked, monkeypatch):
    monkeypatch.setenv("RNNOPS_CHECK", checked)
    x, run = np.ones((2, 1, 3), np.float32), rnnops.compile(RNNS["projected-stack"])
    stream = run.stream()
    for _ in range(3):
        expected = rnnops.compile(run.rnn)(x).y
        for _ in range(3):
            stream.reset()
            np.testing.assert_array_equal(stream(x) if streamed else run(x).y, expected)
        for (weights,) in run.rnn.weights:
            weights.weight_ih[...] += 0.25
        run.kernel.reload_weights()
