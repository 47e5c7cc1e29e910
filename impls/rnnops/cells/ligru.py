"""The Li-GRU of Ravanelli et al., "Light Gated Recurrent Units for Speech Recognition" (2018)."""

from typing import Any

from rnnops.cells.base import Cell
from rnnops.math import relu, sigmoid


class LiGRUCell(Cell):
    """A GRU with no reset gate and a ReLU candidate.

    The paper normalises the input product. Fold that into the weights, or do it in front.
    """

    name = "ligru"
    gates = ("n", "z")

    def step(self, a: Any, u: Any, state: Any, vectors: Any) -> dict[str, Any]:
        z = sigmoid(a.z + u.z)
        return {"h": z * state.h + (1 - z) * relu(a.n + u.n)}
