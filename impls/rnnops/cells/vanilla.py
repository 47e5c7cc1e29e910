"""The plain RNN cell."""

from dataclasses import dataclass, field
from typing import Any

from rnnops.cells.activations import TANH, Activation
from rnnops.cells.classic import ClassicCell


@dataclass(frozen=True)
class VanillaCell(ClassicCell):
    """h' = activation(W x + R h + biases)."""

    name = "vanilla"
    gates = "h"
    activation: Activation = TANH
    clip: float | None = field(default=None, kw_only=True)

    def own_traits(self) -> dict[str, Any]:
        return {"reads_h": False, "operations": 10}

    def struct(self, usual: str) -> str:
        return f"Vanilla<{usual}>"
