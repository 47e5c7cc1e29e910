"""Darknet's `[rnn]` layer."""

from dataclasses import dataclass
from typing import Any

from rnnops.cells.activations import SIGMOID, Activation
from rnnops.cells.classic import ClassicCell


@dataclass(frozen=True, kw_only=True)
class DarknetCell(ClassicCell):
    """h' = input_activation(W x + b) + state_activation(R h + b'), plus h with `shortcut`."""

    name = "darknet"
    gates = "h"
    input_activation: Activation = SIGMOID
    state_activation: Activation = SIGMOID
    shortcut: bool = False

    def own_traits(self) -> dict[str, Any]:
        return {
            "recurrent_sums": (1,),
            "reads_h": True,
            "operations": 22,
            "no_gradient": "the Darknet cell has no backward pass",
            "usual": False,
        }

    def struct(self, usual: str) -> str:
        return "Darknet"
