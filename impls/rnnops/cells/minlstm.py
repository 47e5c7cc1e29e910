"""The minLSTM of Feng et al., "Were RNNs All We Needed?" (2024)."""

from typing import Any

from rnnops.cells.base import Cell
from rnnops.cells.mingru import positive
from rnnops.math import maximum, relu, sigmoid

_FAR_BELOW = -30  # from here down a sigmoid is an exponential, to 13 digits


class MinLSTMCell(Cell):
    """An LSTM whose gates do not see the state, and are scaled to add up to 1."""

    name = "minlstm"
    gates = ("n", "f", "i")
    recurrent = False

    def step(self, a: Any, u: None, state: Any, vectors: Any) -> dict[str, Any]:
        # Lifting two very small gates together keeps their ratio, and keeps it from being 0 / 0.
        lift = relu(_FAR_BELOW - maximum(a.f, a.i))
        f, i = sigmoid(a.f + lift), sigmoid(a.i + lift)
        return {"h": (f * state.h + i * positive(a.n)) / (f + i)}
