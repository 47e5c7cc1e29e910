"""Kernels on the stand-in for CuPy: sound ones, and some with the faults that GPU kernels have."""

from dataclasses import dataclass

import cupy
import numpy as np

from rnnops import Gradients
from rnnops.cuda.cost import best_plan
from rnnops.reference import REFERENCE
from support.emulator import T4, Emulated, EmulatedDevice


def _memory(array):
    return None if array is None else array.memory


class Kernel:
    """It hands the device's memory, strides and all, to a kernel that works on NumPy arrays."""

    def __init__(self, inner, rnn):
        self.inner, self.rnn = inner, rnn

    def read(self, array):
        return _memory(array)

    def __call__(self, x, h0, c0, lengths):
        return cupy.wrapped(tuple(self.inner(*map(self.read, (x, h0, c0)), lengths)))

    def vjp(self, x, h0, c0, lengths, dropout_seed):
        outputs, inner = self.inner.vjp(*map(self.read, (x, h0, c0)), lengths, dropout_seed)

        def pullback(*upstream):
            *arrays, weights = inner(*map(self.read, upstream))
            self.after_pullback(*upstream)
            weights = tuple(tuple(each.map(cupy.wrapped) for each in layer) for layer in weights)
            return Gradients(*cupy.wrapped(arrays), weights)

        return cupy.wrapped(tuple(outputs)), pullback

    def after_pullback(self, dy, dh, dc):
        pass


class UpdatesItsState(Kernel):
    def __call__(self, x, h0, c0, lengths):
        outputs = super().__call__(x, h0, c0, lengths)
        h0[...] = outputs[1]
        return outputs


class SpoilsItsWeights(Kernel):
    def __call__(self, *arguments):
        outputs = super().__call__(*arguments)
        self.rnn.weights[0][0].bias_ih[...] = 0
        return outputs


class UsesDyAsScratch(Kernel):
    def after_pullback(self, dy, dh, dc):
        dy[...] = 0


class TakesAnyDenseArrayAsRowMajor(Kernel):
    def read(self, array):
        memory = _memory(array)
        return None if memory is None else np.ravel(memory, order="A").reshape(memory.shape)


class ReusesItsOutput(Kernel):
    y = None

    def __call__(self, *arguments):
        y, h, c = super().__call__(*arguments)
        self.y = y if self.y is None else self.y
        self.y[...] = y
        return self.y, h, c


@dataclass(frozen=True)
class OnStandIn:
    kernel: type = Kernel
    inner: object = REFERENCE
    name, device, thread_safe = "on-stand-in", "cuda", True

    def unsupported(self, rnn, precision):
        return self.inner.unsupported(rnn, precision)

    def prepare(self, rnn, precision, threads):
        return self.kernel(self.inner.prepare(rnn.map_weights(_memory), precision, threads), rnn)


SOUND = OnStandIn()
EMULATED = OnStandIn(inner=Emulated(EmulatedDevice(T4), best_plan))


def judge_in_worker(session, kernel, token):
    """The worker only lends its process, in which `cupy` is the stand-in."""
    from rnnbench.conformance.trial import judge_case

    chosen = globals()[kernel]
    result = judge_case(token, OnStandIn(chosen) if isinstance(chosen, type) else chosen)
    return result.outcome, result.message
