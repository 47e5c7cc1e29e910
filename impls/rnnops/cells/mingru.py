"""The minGRU of Feng et al., "Were RNNs All We Needed?" (2024)."""

from typing import Any

from rnnops.cells.base import Cell
from rnnops.math import sigmoid, where


def positive(x: Any) -> Any:
    """The paper's g, which keeps a candidate positive, so that it has a logarithm."""
    return where(x >= 0, x + 0.5, sigmoid(x))


class MinGRUCell(Cell):
    """A GRU whose gates do not see the state."""

    name = "mingru"
    gates = ("n", "z")
    recurrent = False

    def step(self, a: Any, u: None, state: Any, vectors: Any) -> dict[str, Any]:
        z = sigmoid(a.z)
        return {"h": (1 - z) * state.h + z * positive(a.n)}
