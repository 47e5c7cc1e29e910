import numpy as np
import pytest

import rnnops
from rnnops import RNN, LSTMCell
from support.specimens import COMMON, ONNX_ONLY, arguments, assert_all_close

STACK = RNN.random(LSTMCell(), 3, 20, 2)


@pytest.fixture(params=[True, False], ids=["given-states", "zero-states"])
def given(request):
    return arguments(STACK, states=request.param, lengths=None, steps=9)


def test_chunks_give_the_bits_of_one_call(given):
    run = rnnops.compile(STACK)
    expected, x = run(**given), given.pop("x")
    stream = run.stream(**given)
    y = np.concatenate([stream(chunk) for chunk in np.split(x, [1, 1, 5])])
    assert_all_close([y, stream.h, stream.c], expected, 0)


def test_an_idle_row_keeps_its_memory(given):
    x = given.pop("x")
    stream = rnnops.compile(STACK).stream(**given)
    stream(x)
    h, c = stream.h, stream.c
    stream(x, lengths=[9, 0, 4])
    assert_all_close([stream.h[:, 1], stream.c[:, 1]], [h[:, 1], c[:, 1]], 0)
    assert (stream.h[:, 0] != h[:, 0]).any()


@pytest.mark.parametrize(
    ("rows", "reset"),
    [
        (None, [0, 1, 2]),
        (1, [1]),
        ([0, -1], [0, 2]),
        ((0, 2), [0, 2]),
        ([False, True, False], [1]),
        ([], []),
    ],
)
def test_reset_puts_rows_back_to_their_first_state(given, rows, reset):
    run, x = rnnops.compile(STACK), given.pop("x")
    stream, untouched = run.stream(**given), run.stream(**given)
    for state in given.values():
        state[...] = 7  # the stream has its own copy
    first, held = stream(x), stream.h
    untouched(x)
    stream.reset(rows)
    np.testing.assert_array_equal(held, untouched.h)
    expected = untouched(x)
    expected[:, reset] = first[:, reset]
    np.testing.assert_array_equal(stream(x), expected)


def test_errors_leave_the_state_as_it_was():
    stream = rnnops.compile(STACK).stream()
    stream(np.ones((2, 3, 3)))
    h = stream.h.copy()
    with pytest.raises(rnnops.InputError, match=r"rows is \[3\]; expected .* 3 rows"):
        stream.reset([3])
    with pytest.raises(rnnops.InputError, match="a batch of 4"):
        stream(np.ones((2, 4, 3)))
    np.testing.assert_array_equal(stream.h, h)


@pytest.mark.parametrize("rnn", [ONNX_ONLY["reverse"], COMMON["gru-stack-both"]])
def test_only_a_forward_rnn_streams(rnn):
    with pytest.raises(rnnops.UnsupportedError, match=rnn.direction):
        rnnops.compile(rnn).stream()


@pytest.mark.parametrize("batch_first", [False, True])
def test_a_chunk_of_another_batch_is_blamed_and_not_the_state(batch_first):
    stream = rnnops.compile(STACK, batch_first=batch_first).stream()
    stream(np.zeros((2, 2, 3)))
    with pytest.raises(rnnops.InputError, match="the chunk has a batch of 1; expected 2"):
        stream(np.zeros((1, 2, 3) if batch_first else (2, 1, 3)))
