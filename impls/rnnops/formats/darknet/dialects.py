"""Where the two Darknets differ."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rnnops.arrays import Array
from rnnops.formats.gates import GATE_ORDERS, GateOrder


@dataclass(frozen=True)
class Dialect:
    name: str
    gates: GateOrder
    deviation: Callable[[Array], Array]  # what batch normalisation divides by, from the variance
    is_fork: bool  # it reads `hidden` and `logistic` but not `tanh`; a GRU's input blocks lead


DIALECTS = {
    each.name: each
    for each in (
        Dialect("pjreddie", GATE_ORDERS["Darknet"], lambda v: np.sqrt(v) + 1e-6, False),
        Dialect("alexeyab", GATE_ORDERS["AlexeyAB's Darknet"], lambda v: np.sqrt(v + 1e-5), True),
    )
}
