"""A layer's configuration and weights, as an RNN."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Activation, Cell, GRUCell, LSTMCell, VanillaCell
from rnnops.errors import InputError, InputTypeError
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.reading import UnreadableLayerError, float_copy
from rnnops.rnn import RNN, Direction, Weights

# A layer as Keras serialises it: its "module", "class_name" and "config".
Description: TypeAlias = Mapping[str, Any]

RECURRENT = ("SimpleRNN", "LSTM", "GRU", "RNN", "Bidirectional")
MODELS = ("Sequential", "Functional", "Model")
NONE_FOUND = "no LSTM, GRU or SimpleRNN layer was found"
_OWN_CLASSES = (
    *(*RECURRENT, *MODELS, "TimeDistributed", "StackedRNNCells"),
    *("SimpleRNNCell", "LSTMCell", "GRUCell"),
)
_PACKAGES = ("keras", "tf_keras")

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
_ACTIVATIONS_OF_KERAS_2 = _ACTIVATIONS | {"hard_sigmoid": Activation("hard_sigmoid", 0.2, 0.5)}


def from_keras(layer: Any) -> RNN:
    """A copy of a built `LSTM`, `GRU`, `SimpleRNN`, `Bidirectional`, or `RNN` over their cells.

    Keras's data is batch-first: pass `batch_first=True` to `compile`. A stateful layer's present
    state becomes the RNN's initial state.
    """
    kind = type(layer)
    description = {"module": kind.__module__, "class_name": kind.__name__}
    if class_of(description) not in RECURRENT:
        raise InputTypeError(
            f"layer is a {kind.__module__}.{kind.__name__}; "
            f"expected one of Keras's own {', '.join(RECURRENT)}"
        )
    sides = (
        [layer.forward_layer, layer.backward_layer] if kind.__name__ == "Bidirectional" else [layer]
    )
    arrays = [
        [cell.get_weights() for cell in getattr(side.cell, "cells", [side.cell])] for side in sides
    ]
    if not all(side.weights for side in sides):
        raise InputError(f"layer {layer.name!r} has no weights yet; build or call it first")
    version = sys.modules[kind.__module__.partition(".")[0]].__version__
    rnn = read_layer(description | {"config": layer.get_config()}, arrays, version)
    return replace(rnn, **_present_state(sides, rnn)) if sides[0].stateful else rnn


def _present_state(sides: Sequence[Any], rnn: RNN) -> dict[str, Any]:
    def flat(states: Any) -> list[Array]:
        if isinstance(states, Sequence):
            return [array for each in states for array in flat(each)]
        return [float_copy("a state", states.numpy())]

    names = ("h0", "c0") if rnn.has_cell_state else ("h0",)
    arrays = flat([side.states for side in sides])
    states = {name: np.stack(arrays[place :: len(names)]) for place, name in enumerate(names)}
    return {name: state for name, state in states.items() if state.any()}


def parse_model(text: str | bytes) -> Description:
    """Keras 2 often names no module, and at first gave a Sequential only its list of layers."""

    def completed(value: dict[str, Any]) -> dict[str, Any]:
        if value.get("class_name") not in _OWN_CLASSES or "config" not in value:
            return value
        is_list = isinstance(value["config"], list)
        return {"module": "keras", **value} | (
            {"config": {"layers": value["config"]}} if is_list else {}
        )

    model: Description = json.loads(text, object_hook=completed)
    return model


def class_of(description: Description) -> str:
    """The class's bare name if it is Keras's own. A subclass may compute anything."""
    module, name = str(description.get("module")), str(description.get("class_name"))
    return name if module.partition(".")[0] in _PACKAGES else f"{module}.{name}"


def not_keras_own(layer: Description) -> str:
    """Why the cell inside this layer is not read."""
    return (
        f"its cell belongs to the class {layer['class_name']}, which is none of Keras's own "
        f"{', '.join(RECURRENT)}. For a layer of Keras's own in it, load the model and call "
        "rnnops.from_keras"
    )


def sides_of(layer: Description) -> list[Description]:
    """The layer of each direction."""
    if class_of(layer) == "Bidirectional":
        forward = layer["config"]["layer"]
        # Keras 2 describes the backward layer only if it was given one.
        turned = forward["config"] | {"go_backwards": not forward["config"].get("go_backwards")}
        return [forward, layer["config"].get("backward_layer") or forward | {"config": turned}]
    return [layer]


def cells_of(side: Description) -> tuple[list[Description], bool]:
    """What describes each cell of one direction, and whether they are a `StackedRNNCells`."""
    cell = side["config"]["cell"] if class_of(side) == "RNN" else side
    is_stack = class_of(cell) == "StackedRNNCells"
    return cell["config"]["cells"] if is_stack else [cell], is_stack


def stacks_of(layer: Description, version: str) -> list[list[Cell]]:
    """The cells of each direction, as that version of Keras computes them."""
    return [[_cell(each, version) for each in cells_of(side)[0]] for side in sides_of(layer)]


def read_layer(
    description: Description, arrays: Sequence[Sequence[Sequence[Array]]], version: str
) -> RNN:
    """`arrays[direction][cell]` is the kernel, the recurrent kernel and any bias."""
    sides, stacks = sides_of(description), stacks_of(description, version)
    backwards = [bool(side["config"]["go_backwards"]) for side in sides]
    if len(sides) == 2 and backwards[0]:
        raise UnreadableLayerError(
            "its forward layer has go_backwards; expected it on the backward layer"
        )
    if len(sides) == 2 and max(map(len, stacks)) > 1:
        raise UnreadableLayerError("its two stacks of cells never meet; convert each by itself")
    weights = [
        [_weights(cell, each) for cell, each in zip(stack, side, strict=True)]
        for stack, side in zip(stacks, arrays, strict=True)
    ]
    forms = {
        (getattr(w.weight_hh, "shape", ()), w.bias_ih is None) for side in weights for w in side
    }
    first, last = stacks[0][0], stacks[-1][0]
    same_kind = getattr(first, "reset_after", first.name) == getattr(last, "reset_after", last.name)
    if len(forms) > 1 or len(set(stacks[0])) > 1 or not same_kind:
        raise UnreadableLayerError(
            "its cells differ in kind, size or options; convert each by itself"
        )
    one_way: Direction = "reverse" if backwards[0] else "forward"
    direction = "bidirectional" if len(sides) == 2 else one_way
    return RNN(first, tuple(zip(*weights, strict=True)), direction=direction, reverse_cell=last)


def _cell(description: Description, version: str) -> Cell:
    kind, config = class_of(description), description["config"]
    known = _ACTIVATIONS_OF_KERAS_2 if version.startswith("2.") else _ACTIVATIONS

    def activation(option: str) -> Activation:
        name = config[option]
        if not isinstance(name, str) or name not in known:
            shown = name.get("config") if isinstance(name, dict) else name
            raise UnreadableLayerError(f"{option} is {shown!r}; expected one of {', '.join(known)}")
        return known[name]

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
                reset_after=bool(config.get("reset_after")),  # Keras 2.0 had no such option
            )
    raise UnreadableLayerError(
        f"its cell is a {description['class_name']}; "
        "expected Keras's own SimpleRNN, LSTM or GRU cell"
    )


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
