"""The order in which each format stacks its gates: one row per format, for all who need it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Cell, GRUCell, LSTMCell
from rnnops.rnn import Weights


@dataclass(frozen=True)
class GateOrder:
    """One letter per block of rows. An LSTM's candidate is g, and a GRU's is n."""

    lstm: str
    gru: str
    peepholes: str = "ifo"

    def of(self, cell: Cell) -> Sequence[str]:
        orders = {} if cell.traits.declared else {"lstm": self.lstm, "gru": self.gru}
        return orders.get(cell.name, cell.gates)


OWN = GateOrder(lstm=LSTMCell.gates, gru=GRUCell.gates)
GATE_ORDERS = {
    "PyTorch": OWN,
    "cuDNN": OWN,
    "ONNX": GateOrder(lstm="iofg", gru="zrn", peepholes="iof"),
    "Keras": GateOrder(lstm="ifgo", gru="zrn"),
    "Paddle": GateOrder(lstm="gifo", gru="zrn"),
    "Darknet": GateOrder(lstm="ifog", gru="zrn"),
    "AlexeyAB's Darknet": GateOrder(lstm="figo", gru="zrn"),
}


def reorder(array: Array, source: Sequence[str], target: Sequence[str]) -> Array:
    """A copy of `array`, whose equal blocks of rows stand in `source` order, in `target` order."""
    blocks = np.split(array, len(source))
    return np.concatenate([blocks[source.index(gate)] for gate in target])


def reorder_weights(weights: Weights, cell: Cell, source: GateOrder, target: GateOrder) -> Weights:
    arrays = weights.arrays()
    for name, array in arrays.items():
        if name == "peepholes":
            arrays[name] = reorder(array, source.peepholes, target.peepholes)
        elif name != "projection":
            arrays[name] = reorder(array, source.of(cell), target.of(cell))
    return Weights(**arrays)
