"""Streams, of an RNN or of a network, under threads, copies and `fork`."""

import copy
import multiprocessing
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rnnops
from rnnops import RNN, Network, VanillaCell, Weights
from rnnops.reference import REFERENCE

COUNTER = RNN(VanillaCell("relu"), [[Weights(np.ones((1, 1)), np.ones((1, 1)))]])
STEP = np.ones((1, 2, 1), np.float32)


@pytest.fixture(params=[COUNTER, Network([COUNTER])], ids=["rnn", "network"])
def counter(request):
    return request.param


class Held:
    """The reference, whose second call waits in the middle until it is let go."""

    name, unsupported = "held", staticmethod(REFERENCE.unsupported)

    def __init__(self):
        self.calls, self.waiting, self.go = 0, threading.Event(), threading.Event()

    def prepare(self, *arguments):
        def kernel(*given):
            self.calls += 1
            if self.calls == 2:
                self.waiting.set()
                self.go.wait(60)
            return REFERENCE.prepare(*arguments)(*given)

        return kernel


def test_threads_lose_no_step(counter):
    stream = rnnops.compile(counter).stream()
    with ThreadPoolExecutor(4) as pool:
        counts = pool.map(lambda _: [stream(STEP)[0, 0, 0] for _ in range(300)], range(4))
    np.testing.assert_array_equal(np.sort(list(counts), axis=None), np.arange(1200) + 1)


@pytest.mark.parametrize(
    ("other", "counts"),
    [
        (lambda stream: stream(STEP), [4, 4]),
        (lambda stream: stream.reset(), [1, 1]),
        (lambda stream: stream.reset([1]), [3, 1]),
    ],
    ids=["step", "reset", "reset-a-row"],
)
def test_what_comes_during_a_chunk_takes_effect_after_it(counter, other, counts):
    stream = rnnops.compile(counter, held := Held()).stream()
    stream(STEP)
    with ThreadPoolExecutor(2) as pool:
        pool.submit(stream, STEP)
        held.waiting.wait(60)
        pool.submit(other, stream)
        threading.Timer(0.05, held.go.set).start()
    assert stream(STEP).ravel().tolist() == counts


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_chunk_goes_on_from_before_it(counter):
    stream = rnnops.compile(counter, held := Held()).stream()
    stream(STEP)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(int(stream(STEP).max()))
    )
    with ThreadPoolExecutor(1) as pool:
        pool.submit(stream, STEP)
        held.waiting.wait(60)
        child.start()
        held.go.set()
    child.join(60)
    child.kill()
    assert child.exitcode == 2


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))]
)
def test_a_copy_goes_on_by_itself(counter, duplicate):
    stream = rnnops.compile(counter).stream()
    for _ in range(3):
        stream(STEP)
    other = duplicate(stream)
    assert [each(STEP).max() for each in (other, other, stream)] == [4, 5, 4]
