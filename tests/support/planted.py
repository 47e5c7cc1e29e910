"""Kernels with the kinds of fault that only an unusual way of calling shows."""

import ctypes
import itertools
import time
from contextlib import nullcontext
from dataclasses import dataclass
from threading import Lock

import numpy as np

import rnnops


@dataclass
class Planted:
    """`fault(run)` turns the compiled native kernel into the faulty one."""

    fault: object
    name: str = "planted"
    thread_safe: bool = False

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        return self.fault(rnnops.compile(rnn, "native", threads=1))


class Training:
    def __init__(self, run, vjp):
        self._run, self.vjp = run, vjp

    def __call__(self, *arguments):
        return self._run(*arguments)


def wrapping_index(axis, at):
    def fault(run):
        def kernel(x, *others):
            return run(x.take(np.arange(x.shape[axis]) % at, axis), *others)

        return kernel

    return Planted(fault)


@Planted
def short_lengths(run):
    return lambda x, h0, c0, lengths: run(x, h0, c0, lengths.astype(np.uint16))


@Planted
def gradients_of_the_last_block(run):
    def vjp(*arguments):
        outputs, pullback = run.vjp(*arguments)

        def blockwise(*upstream):
            late = np.arange(len(outputs[0][0]))[:, None] >= (len(outputs[0][0]) - 1) // 1024 * 1024
            weights = pullback(*(e if e is None else e * late for e in upstream)).weights
            return pullback(*upstream)._replace(weights=weights)

        return outputs, blockwise

    return Training(run, vjp)


@Planted
def wrong_once(run):
    calls = itertools.count()
    return lambda x, *others: run(x + (next(calls) == 1024), *others)


def keeping(most):
    def fault(run):
        kept = []

        def kernel(*arguments):
            kept.extend([np.ones(1024, np.float32)] * (len(kept) < most))
            return run(*arguments)

        return kernel

    return Planted(fault)


def staging(shared_by_all):
    static = {}

    def fault(run):
        rooms = static if shared_by_all else {}
        turn = Lock() if shared_by_all else nullcontext()

        def kernel(x, *others):
            with turn:
                rooms[x.shape] = x
                time.sleep(1e-4)
                return run(rooms[x.shape], *others)

        return kernel

    return Planted(fault, thread_safe=True)


@Planted
def whole_vectors(run):
    def kernel(x, *others):
        ctypes.string_at(x.ctypes.data, -(-x.nbytes // 64) * 64)
        return run(x, *others)

    return kernel


@Planted
def clamped_cell_state(run):
    def kernel(*arguments):
        y, h, c = run(*arguments)
        return y, h, c.clip(-256, 256)

    return kernel


def masking(forward, backward):
    """Each turns the seed that is given into the one that the pass uses."""

    def fault(run):
        def vjp(*arguments):
            *inputs, seed = arguments
            return run.vjp(*inputs, forward(seed))[0], run.vjp(*inputs, backward(seed))[1]

        return Training(run, vjp)

    return Planted(fault)


@dataclass
class Miscalibrated:
    """Honest rounding, but for a wrong scale of the products or the outputs, or a zero point."""

    honest: object
    products: float = 1
    outputs: float = 1
    offset: float = 0
    name: str = "miscalibrated"

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        scaled = rnn.map_weights(lambda array: array * np.float32(self.products))
        kernel = self.honest.prepare(scaled, precision, threads)

        def run(*arguments):
            y, h, c = kernel(*arguments)
            return y * self.outputs + self.offset, h, c

        return run
