"""A layer's configuration and weights, as an RNN."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import InputError, InputTypeError
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.reading import float_copy
from rnnops.options import Activation, Cell, GRUCell, LSTMCell, VanillaCell
from rnnops.rnn import RNN, Direction, Weights

# A layer as Keras serialises it: its "module", "class_name" and "config".
Description: TypeAlias = Mapping[str, Any]

RECURRENT = ("SimpleRNN", "LSTM", "GRU", "RNN", "Bidirectional")

_ACTIVATIONS = {
    **{
        name: Activation(name)
        for name in ("sigmoid", "tanh", "relu", "elu", "softsign", "softplus")
    },
    "linear": Activation("affine"),
    "leaky_relu": Activation("leaky_relu", 0.2),
    "hard_sigmoid": Activation("hard_sigmoid", 1 / 6, 0.5),
    "hard_tanh": Activation("hardtan"),
    "selu": Activation("selu", 1.6732632423543772, 1.0507009873554805),
}


def from_keras(layer: Any) -> RNN:
    """A copy of a built `LSTM`, `GRU`, `SimpleRNN`, `Bidirectional`, or `RNN` over their cells.

    Keras's data is batch-first: pass `batch_first=True` to `compile`.
    """
    kind = type(layer)
    description = {"module": kind.__module__, "class_name": kind.__name__}
    if class_of(description) not in RECURRENT:
        raise InputTypeError(
            f"layer is a {kind.__module__}.{kind.__name__}; "
            f"expected one of Keras's own {', '.join(RECURRENT)}"
        )
    sides = (
        [layer.forward_layer, layer.backward_layer] if kind.__name__ == RECURRENT[-1] else [layer]
    )
    arrays = [side.get_weights() for side in sides]
    if not all(arrays):
        raise InputError(f"layer {layer.name!r} has no weights yet; build or call it first")
    return read_layer(description | {"config": layer.get_config()}, arrays)


def class_of(description: Description) -> str:
    """The class's bare name if it is Keras's own. A subclass may compute anything."""
    module, name = str(description.get("module")), str(description.get("class_name"))
    return name if module.partition(".")[0] == "keras" else f"{module}.{name}"


def read_layer(description: Description, arrays: Sequence[Sequence[Array]]) -> RNN:
    """`arrays` holds each direction's kernel, recurrent kernel and bias, if it has one."""
    sides = [description]
    if class_of(description) == "Bidirectional":
        sides = [description["config"][side] for side in ("layer", "backward_layer")]
    backwards = [bool(side["config"]["go_backwards"]) for side in sides]
    if backwards[:-1] == [True]:
        raise InputError("its forward layer has go_backwards; expected it on the backward layer")
    cells = [_cell(side) for side in sides]
    if len({cell.name for cell in cells}) > 1:
        raise InputError("its two directions have different kinds of cell; convert each by itself")
    layer = tuple(_weights(cell, each) for cell, each in zip(cells, arrays, strict=True))
    one_way: Direction = "reverse" if backwards[0] else "forward"
    direction = "bidirectional" if len(sides) == 2 else one_way
    return RNN(cells[0], (layer,), direction=direction, reverse_cell=cells[-1])


def _cell(description: Description) -> Cell:
    if class_of(description) == "RNN":
        description = description["config"]["cell"]
    kind, config = class_of(description), description["config"]

    def activation(option: str) -> Activation:
        name = config[option]
        if not isinstance(name, str) or name not in _ACTIVATIONS:
            shown = name.get("config") if isinstance(name, dict) else name
            raise InputError(f"{option} is {shown!r}; expected one of {', '.join(_ACTIVATIONS)}")
        return _ACTIVATIONS[name]

    match kind.removesuffix("Cell"):
        case "SimpleRNN":
            return VanillaCell(activation("activation"))
        case "LSTM":
            return LSTMCell(
                gate_activation=activation("recurrent_activation"),
                candidate_activation=activation("activation"),
                output_activation=activation("activation"),
            )
        case "GRU":
            return GRUCell(
                gate_activation=activation("recurrent_activation"),
                candidate_activation=activation("activation"),
                reset_after=bool(config["reset_after"]),
            )
    raise InputError(f"its cell is a {kind}; expected Keras's own SimpleRNN, LSTM or GRU cell")


def _weights(cell: Cell, arrays: Sequence[Array]) -> Weights:
    shapes = [each.shape for each in arrays]
    rows = shapes[1][1] if len(shapes) > 1 and len(shapes[1]) == 2 else 0
    two_biases = isinstance(cell, GRUCell) and cell.reset_after
    inputs = shapes[0][:1] if shapes else ()
    hidden = rows // len(cell.gates)
    expected = [(*inputs, rows), (hidden, rows), (2, rows) if two_biases else (rows,)]
    if not rows or rows % len(cell.gates) or shapes not in (expected, expected[:2]):
        raise InputError(f"its weights have the shapes {shapes}, which no {cell.name} cell has")
    kernel, recurrent, *bias = (float_copy("a weight", each) for each in arrays)
    biases = () if not bias else bias[0] if two_biases else (bias[0], np.zeros_like(bias[0]))
    stored = Weights(kernel.T, recurrent.T, *biases)
    return reorder_weights(stored, cell, GATE_ORDERS["Keras"], OWN).map(np.ascontiguousarray)
