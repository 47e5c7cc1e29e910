"""Implementations that misbehave, for `--impl support.unruly:NAME`."""

import itertools
import os
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from rnnbench.conformance.mutation import faults, plant
from rnnops import BuildError
from rnnops.reference import REFERENCE


def mutant(name):
    return plant(next(fault for fault in faults() if fault.name == name))


@dataclass
class OnGRU:
    """The reference, but for what it does first when it is given a GRU."""

    act: object
    name: str = "unruly"
    spoiled: list = field(default_factory=list)

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        if self.spoiled:
            raise RuntimeError("an earlier error spoiled this process")
        if rnn.cell.name == "gru":
            self.act(self)
        return REFERENCE.prepare(rnn, precision, threads)


def _spoil(implementation):
    implementation.spoiled.append(True)
    raise RuntimeError("illegal address <&\x1b[31m>")


_CALLS = itertools.count()


def _stall_in_the_end(_):
    if next(_CALLS) == 3:
        Path("stalled").touch()
        time.sleep(600)


def _fail_to_build(_):
    raise BuildError("the compiler said no")


HOSTILE = "[bold]<b>|`x` ##[error]\x1b[2J\x00\n::error::forged\r::stop-commands::x"


def assert_inert(log):
    """HOSTILE is there to be read, and neither a terminal nor GitHub's runner would obey it."""
    assert "[bold]<b>" in log
    assert "::error::forged" in log
    assert log.replace("\n", "").isprintable()
    assert not re.search(r"(?m)^\s*::|##\[", log)


def _say_too_much(_):
    raise ValueError(HOSTILE)


def _fail_in_numpy(_):
    return np.linalg.inv(np.zeros((2, 2)))


class ClaimsNothing:
    name = "claims-nothing"

    def unsupported(self, rnn, precision):
        return "it does nothing"

    def prepare(self, rnn, precision, threads):
        raise AssertionError("it was asked for what it does not claim")


CRASHES = OnGRU(lambda _: os.abort())
HANGS = OnGRU(lambda _: time.sleep(600))
STALLS = OnGRU(_stall_in_the_end)
IS_SLOW = OnGRU(lambda _: time.sleep(0.8))
SAYS_TOO_MUCH = OnGRU(_say_too_much)
FAILS_IN_NUMPY = OnGRU(_fail_in_numpy)
SPOILS = OnGRU(_spoil)
FAILS_TO_BUILD = OnGRU(_fail_to_build)
ONNX_ORDER = mutant("LSTM gates in ONNX's order")
NO_PEEPHOLES = mutant("peepholes ignored")
ZERO_STATE = mutant("a row of length 0 loses its state")
