"""Implementations for the benchmark to judge: the reference, each with one trait."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import rnnops
from rnnops.reference import REFERENCE


class Plain:
    name = "plain"

    def unsupported(self, rnn, precision):
        return REFERENCE.unsupported(rnn, precision)

    def prepare(self, rnn, precision, threads):
        kernel = REFERENCE.prepare(rnn, precision, threads)
        return lambda *arguments: self.finish(rnn, *kernel(*arguments))

    def finish(self, rnn, y, h, c):
        return y, h, c


class Bare(Plain):
    """Its kernel offers a bare call."""

    def prepare(self, rnn, precision, threads):
        kernel, reference = super().prepare(rnn, precision, threads), self.inner(rnn, precision)

        def bare_call(x, h0, c0, lengths, *rooms):
            def run():
                for room, result in zip(rooms, reference(x, h0, c0, lengths), strict=True):
                    if room is not None:
                        self.write(room, result)

            return run

        kernel.bare_call = bare_call
        return kernel

    def inner(self, rnn, precision):
        return REFERENCE.prepare(rnn, precision, 1)

    def write(self, room, result):
        room[...] = result


class WrongGru(Plain):
    def finish(self, rnn, y, h, c):
        return y + 1e-3 * (rnn.cell.name == "gru"), h, c


class Crashing(Plain):
    def finish(self, rnn, y, h, c):
        return os.abort() if rnn.cell.name == "gru" else (y, h, c)


class CrashingLate(Plain):
    """It passes its check, and dies while it is being timed."""

    calls = 0

    def finish(self, rnn, y, h, c):
        self.calls += 1
        return os.abort() if self.calls > 2 else (y, h, c)


class Hanging(Plain):
    def finish(self, rnn, y, h, c):
        time.sleep(60)


class Raising(Plain):
    def finish(self, rnn, y, h, c):
        raise KeyError(f"{Path.home()}/kernel.py")


class Sleepy(Plain):
    SECONDS = 0.002

    def finish(self, rnn, y, h, c):
        time.sleep(self.SECONDS)
        return y, h, c


class Logged(Plain):
    """Writes down who was called, and in which process."""

    def finish(self, rnn, y, h, c):
        with Path(os.environ["CALL_LOG"]).open("a") as log:
            log.write(f"{type(self).__name__} {os.getpid()}\n")
        return y, h, c


class AlsoLogged(Logged):
    pass


class Refusing(Plain):
    def unsupported(self, rnn, precision):
        return "it refuses everything"


class Absent(Plain):
    def unavailable(self):
        return "its device is unplugged"


class Unbuildable(Plain):
    def build(self):
        raise rnnops.BuildError("kernel.cpp:1: expected ';'")


class CrossCompiled(Absent):
    def build(self, arch=None):
        return f"{arch}: compiled, not run"


class StaleWeights(Plain):
    """It packs the weights once, and never looks at them again."""

    kernel = None

    def prepare(self, rnn, precision, threads):
        if self.kernel is None or rnn.hidden_size != self.size:
            self.size = rnn.hidden_size
            self.kernel = REFERENCE.prepare(rnn.map_weights(lambda w: w.copy()), precision, threads)
        return self.kernel


@dataclass
class _Altered:
    kernel: object
    alter: object

    def __call__(self, *arguments):
        return self.kernel(*arguments)

    def vjp(self, *arguments):
        outputs, pullback = self.kernel.vjp(*arguments)
        return outputs, lambda *upstream: self.alter(pullback(*upstream))


class WrongGradient(Plain):
    def prepare(self, rnn, precision, threads):
        return _Altered(REFERENCE.prepare(rnn, precision, threads), self.alter)

    def alter(self, gradients):
        gradients.weights[0][0].weight_hh[0] *= 1.01
        return gradients


class Hungry(WrongGradient):
    BYTES = 50_000_000

    def alter(self, gradients):
        if gradients.x.shape[2] > 2:
            b"x" * self.BYTES
        return gradients
