"""The sLSTM of Beck et al., "xLSTM: Extended Long Short-Term Memory" (2024)."""

from typing import Any

from rnnops.cells.base import Cell
from rnnops.math import exp, log_sigmoid, maximum, minimum, sigmoid, tanh, where


class SLSTMCell(Cell):
    """An LSTM with an exponential input gate.

    n normalises the memory c. Both are kept divided by exp(m), so that nothing overflows.
    """

    name = "slstm"
    gates = ("i", "f", "z", "o")
    states = ("c", "n", "m")

    def step(self, a: Any, u: Any, state: Any, vectors: Any) -> dict[str, Any]:
        log_i = a.i + u.i
        log_f = state.m + log_sigmoid(a.f + u.f)
        first = state.n == 0
        m = where(first, log_i, maximum(log_i, log_f))
        i = exp(log_i - m)
        f = exp(where(first, minimum(log_f, m), log_f) - m)  # at most 1, as m sees to later on
        c = f * state.c + i * tanh(a.z + u.z)
        n = f * state.n + i
        return {"h": sigmoid(a.o + u.o) * c / n, "c": c, "n": n, "m": m}
