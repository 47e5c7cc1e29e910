"""The gated recurrent unit."""

from dataclasses import dataclass
from typing import Any

from rnnops.cells.activations import SIGMOID, TANH, Activation
from rnnops.cells.classic import ClassicCell


@dataclass(frozen=True, kw_only=True)
class GRUCell(ClassicCell):
    """The GRU, with the reset gate after the recurrent product (as PyTorch) or before it."""

    name = "gru"
    gates = "rzn"
    gate_activation: Activation = SIGMOID
    candidate_activation: Activation = TANH
    clip: float | None = None
    reset_after: bool = True

    def own_traits(self) -> dict[str, Any]:
        return {
            "recurrent_sums": (0, 1, 3 if self.reset_after else 2),
            "reads_h": True,
            "operations": 36,
            "reset_before": not self.reset_after,
            "usual": self == GRUCell(reset_after=self.reset_after),
        }

    def struct(self, usual: str) -> str:
        return f"Gru<{usual}, {'true' if self.reset_after else 'false'}>"
