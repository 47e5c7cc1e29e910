"""The long short-term memory."""

from dataclasses import dataclass
from typing import Any

from rnnops.cells.activations import SIGMOID, TANH, Activation
from rnnops.cells.classic import ClassicCell


@dataclass(frozen=True, kw_only=True)
class LSTMCell(ClassicCell):
    """The LSTM. Peepholes and a projection are on when the weights have them."""

    name = "lstm"
    gates = "ifgo"
    states = ("c",)
    gate_activation: Activation = SIGMOID
    candidate_activation: Activation = TANH
    output_activation: Activation = TANH
    clip: float | None = None
    coupled: bool = False  # f = 1 - i; the forget gate's weights stay in place, unused

    def own_traits(self) -> dict[str, Any]:
        return {
            "reads_h": False,
            "operations": 54,
            "takes_peepholes": True,
            "takes_projection": True,
            "idle_gates": int(self.coupled),
        }

    def struct(self, usual: str) -> str:
        return f"Lstm<{usual}>"
