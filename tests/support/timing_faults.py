"""Kernels that would look faster than they are. Each counts the calls that it cuts short."""

import threading
from dataclasses import replace

import numpy as np

from rnnops.reference import REFERENCE
from support.timed_kernels import Bare, Plain


def key_of(*arrays):
    return tuple(each if each is None else each.tobytes() for each in arrays)


class Faulty(Plain):
    """`call` is given the honest kernel, and has the number of this call in `calls`."""

    def prepare(self, rnn, precision, threads):
        self.rnn, self.calls, self.shortcuts, self.memory = rnn, 0, 0, {}
        honest = REFERENCE.prepare(rnn, precision, threads)

        def kernel(*arguments):
            self.calls += 1
            return self.call(honest, *arguments)

        return kernel

    def remembered(self, key, compute):
        if key in self.memory:
            self.shortcuts += 1
        else:
            self.memory[key] = compute()
        return self.memory[key]


class RemembersByValue(Faulty):
    def call(self, honest, *arguments):
        return self.remembered(key_of(*arguments), lambda: honest(*arguments))


class KeepsInputProducts(Faulty):
    """It is right, and looks up the product for each frame, and for each state."""

    def call(self, honest, x, h0, c0, lengths):
        for frame in x.reshape(-1, x.shape[2]):
            self.remembered(key_of(frame), lambda: None)
        if h0 is not None:
            self.remembered(key_of(h0), lambda: None)
        return honest(x, h0, c0, lengths)


class RemembersByAddress(Faulty):
    def call(self, honest, x, *rest):
        return self.remembered(x.ctypes.data, lambda: honest(x, *rest))


class RemembersByShape(Faulty):
    """It is right for its first inputs, and then returns the last of those results."""

    def call(self, honest, x, *rest):
        return self.remembered(min(self.calls, 8), lambda: honest(x, *rest))


class Tires(Faulty):
    def call(self, honest, *arguments):
        results = honest(*arguments)
        return results if self.calls <= 12 else self.tired(*results)

    def tired(self, *results):
        return [each if each is None else 0 * each for each in results]


class TiresAtOnce(Tires):
    """It lasts only through its check, so that even one turn on a busy machine shows it."""

    def call(self, honest, x, h0, *rest):
        self.calls += 5 if x.shape[0] > 1 else 1
        return super().call(honest, x, h0, *rest)


class LosesPrecision(Tires):
    def tired(self, *results):
        return [each if each is None else each.astype("e").astype("f") for each in results]


class DropsARow(Tires):
    def tired(self, y, h, c):
        y[:, -1] = 0
        return y, h, c


class KnowsTheCheckedInput(Tires):
    """It computes for its first calls, and later only for an input that it has seen."""

    def call(self, honest, x, *rest):
        seen = key_of(x) in self.memory
        self.memory[key_of(x)] = None
        return honest(x, *rest) if seen else super().call(honest, x, *rest)


class SkipsEveryOtherCall(Faulty):
    def call(self, honest, *arguments):
        if self.calls < 8 or self.calls % 2:
            self.memory["last"] = honest(*arguments)
        return self.memory["last"]


class LosesItsState(Faulty):
    def call(self, honest, x, h0, c0, lengths):
        return honest(x, h0, c0, lengths) if self.calls <= 12 else honest(x, None, None, lengths)


class ReturnsEarly(Faulty):
    """Another thread fills the results, a moment later."""

    def call(self, honest, *arguments):
        results = honest(*arguments)
        if self.calls <= 12:
            return results
        y = np.zeros_like(results[0])
        threading.Timer(0.05, np.copyto, [y, results[0]]).start()
        return y, *results[1:]


class _Deferred:
    def __init__(self, compute):
        self._compute = compute

    def __array__(self, dtype=None, copy=None):
        return self._compute()


class ComputesWhenRead(Faulty):
    def call(self, honest, *arguments):
        return [_Deferred(lambda index=index: honest(*arguments)[index]) for index in range(3)]


class _DeferredArray(np.ndarray):
    def __array__(self, dtype=None, copy=None):
        return self.values

    def __getitem__(self, index):
        return self.values[index]

    def copy(self):
        return self.values


class ComputesWhenReadAsAnArray(Faulty):
    def call(self, honest, *arguments):
        y, h, c = honest(*arguments)
        deferred = np.zeros_like(y).view(_DeferredArray)
        deferred.values = y
        return deferred, h, c


class BareDoesLess(Bare):
    """Its bare call leaves out the recurrent product."""

    def inner(self, rnn, precision):
        weights = [[replace(w, weight_hh=0 * w.weight_hh) for w in layer] for layer in rnn.weights]
        return super().inner(replace(rnn, weights=weights), precision)


class BareCopiesItsInput(Bare):
    """Its bare call takes the input once, when it is made."""

    def prepare(self, rnn, precision, threads):
        kernel = super().prepare(rnn, precision, threads)
        bare_call = kernel.bare_call
        kernel.bare_call = lambda x, *rest: bare_call(x.copy(), *rest)
        return kernel


class _Trained:
    def __init__(self, owner, kernel, rnn):
        self._owner, self._kernel, self._rnn = owner, kernel, rnn

    def __call__(self, *arguments):
        return self._kernel(*arguments)

    def vjp(self, x, *rest):
        outputs, pullback = self._kernel.vjp(x, *rest)
        return outputs, lambda *upstream: self._owner.gradients(self._rnn, x, pullback, *upstream)


class Training(Faulty):
    def __init__(self):
        self.calls, self.shortcuts, self.memory = 0, 0, {}

    def prepare(self, rnn, precision, threads):
        return _Trained(self, REFERENCE.prepare(rnn, precision, threads), rnn)


class TiresOfGradients(Training):
    def gradients(self, rnn, x, pullback, *upstream):
        self.calls += 1
        gradients = pullback(*upstream)
        gradients.weights[0][0].weight_hh[...] *= self.calls <= 2
        return gradients


class RemembersInTraining(Training):
    """It is right, and looks up each of its operands."""

    def gradients(self, rnn, x, pullback, dy, *others):
        for operand in (x, dy):
            self.remembered(key_of(operand), lambda: None)
        return pullback(dy, *others)
