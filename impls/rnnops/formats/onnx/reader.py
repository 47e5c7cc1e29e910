"""The recurrent nodes of an ONNX model, wherever they stand."""

from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.found import Layers, Use
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.onnx.attributes import ATTRIBUTE_TYPES, read_cells
from rnnops.formats.onnx.flow import Value
from rnnops.formats.onnx.given import require_no_stored_lengths, stored_state
from rnnops.formats.onnx.others import (
    SPELLED_OUT,
    holds_recurrent,
    is_recurrent,
    is_unrolled_step,
    why_unreadable,
)
from rnnops.formats.onnx.quantised import SCALE_INPUTS, dequantised, is_quantised_lstm
from rnnops.formats.onnx.scopes import Model, Scope
from rnnops.formats.onnx.sizes import Sizes
from rnnops.formats.reading import OtherFormatError, blaming, float_copy, printable
from rnnops.rnn import DIRECTIONS, RNN, Weights

LARGEST_FILE = 2**31 - 1  # bytes: the most that one protocol buffer can hold
_WEIGHT_INPUTS = {"W": 1, "R": 2, "B": 3, "P": 7}  # where each stands among a node's inputs
_LENGTHS_INPUT = 4
_STATE_INPUTS = {"h0": ("initial_h", 5), "c0": ("initial_c", 6)}


def read_layers(path: Path, size: int) -> Layers:
    """One RNN for each recurrent node, by its name, in the file's order."""
    proto = _parse(path, size)
    model = Model(path, {(each.domain, each.name, each.overload): each for each in proto.functions})
    layers = Layers("ONNX")
    named: set[int] = set()  # nodes whose insides need no name of their own
    unrolled, sizes, numbers = [], Sizes(proto), count()

    def name_of(node: Any) -> str:
        name = str(node.name or node.op_type.lower())
        while name in layers or name in layers.unread:  # names are optional, and need not differ
            name += f"_{len(layers) + len(layers.unread)}"
        return name

    try:
        for scope, node in Scope.of_graph(model, proto.graph).walk(named):
            if is_recurrent(node):
                with layers.reading(name := name_of(node)):
                    layers[name], layers.uses[name] = _read_node(node, scope, sizes, next(numbers))
            elif reason := why_unreadable(node, scope):
                layers.unread[name_of(node)] = printable(reason)
                if not holds_recurrent(node, scope):
                    named.add(id(node))
            elif is_unrolled_step(node, scope):
                unrolled.append(node)
    except RecursionError:
        raise FormatError("its nodes or functions form a loop, or nest hundreds deep") from None
    if layers and unrolled:  # where one layer ends and the next begins is not told
        layers.unread[name_of(unrolled[0])] = (
            f"it looks like a step of an LSTM or GRU. {SPELLED_OUT}"
        )
    return layers.require_some(f"no RNN, LSTM or GRU node was found. {SPELLED_OUT}")


def _parse(path: Path, size: int) -> Any:
    if size > LARGEST_FILE:
        raise FormatError(f"it has {size} bytes; an ONNX model has under 2 GiB")
    onnx = import_extra("onnx", "onnx")
    damaged = (
        "it is not an ONNX model, a checkpoint, safetensors or a Keras model, "
        "or it is truncated or damaged"
    )
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except import_extra("google.protobuf.message", "onnx").DecodeError:
        raise OtherFormatError(damaged) from None
    if not model.HasField("graph"):
        raise OtherFormatError(damaged)
    return model


def _read_attributes(node: Any, scope: Scope) -> dict[str, Any]:
    onnx = import_extra("onnx", "onnx")
    attributes = {}
    for name, attribute in scope.attributes(node).items():
        expected = ATTRIBUTE_TYPES.get(name)
        if expected is None:
            raise FormatError(f"it has the unknown attribute {name!r}")
        if attribute.type != getattr(onnx.AttributeProto, expected) or attribute.ref_attr_name:
            raise FormatError(f"its attribute {name} is not of type {expected}")
        value = onnx.helper.get_attribute_value(attribute)
        attributes[name] = (
            [_plain(each) for each in value] if isinstance(value, list) else _plain(value)
        )
    return attributes


def _plain(value: Any) -> Any:
    """Text as text, and a float32 as the short decimal that it was written from."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _read_node(node: Any, scope: Scope, sizes: Sizes, number: int) -> tuple[RNN, Use]:
    attributes = _read_attributes(node, scope)
    direction = attributes.get("direction", "forward")
    if direction not in DIRECTIONS:
        raise FormatError(f"direction is {direction!r}; expected one of {', '.join(DIRECTIONS)}")
    is_int8 = is_quantised_lstm(node)
    operator = "LSTM" if is_int8 else node.op_type
    cells = read_cells(operator, attributes, 2 if direction == "bidirectional" else 1)
    names = dict(enumerate(node.input))
    arrays = {}
    for role, index in _WEIGHT_INPUTS.items():
        if scope.is_given(names.get(index, "")):
            with blaming(f"{role} ({names[index]!r})"):
                value = scope.value(names[index])
                scope.model.claim(value.size)
                if is_int8 and role in SCALE_INPUTS:
                    value = dequantised(role, value, node, scope)
            arrays[role] = float_copy(role, value)
    _check_shapes(arrays, len(cells), len(cells[0].gates), attributes.get("hidden_size"))

    def weights(side: int) -> Weights:
        bias_ih, bias_hh = np.split(arrays["B"][side], 2) if "B" in arrays else (None, None)
        peepholes = arrays["P"][side].reshape(3, -1) if "P" in arrays else None
        stored = Weights(arrays["W"][side], arrays["R"][side], bias_ih, bias_hh, peepholes)
        return reorder_weights(stored, cells[0], GATE_ORDERS["ONNX"], OWN)

    given = {index: Value(scope, name) for index, name in names.items() if scope.is_given(name)}
    batch_first = bool(attributes.get("layout"))
    use = Use(*sizes.steps_and_batch(Value(scope, names[0]), batch_first), is_int8, number)
    if _LENGTHS_INPUT in given:
        require_no_stored_lengths(given[_LENGTHS_INPUT], use.steps)
    states: dict[str, Any] = {
        name: stored_state(role, given[index], len(cells), arrays["R"].shape[2], batch_first)
        for name, (role, index) in _STATE_INPUTS.items()
        if index in given
    }
    layer = tuple(map(weights, range(len(cells))))
    return RNN(cells[0], (layer,), direction=direction, reverse_cell=cells[-1], **states), use


def _check_shapes(
    arrays: dict[str, Array], directions: int, gates: int, hidden_size: int | None
) -> None:
    for role in ("W", "R"):
        if role not in arrays:
            raise FormatError(f"it lacks the input {role}")
        if arrays[role].ndim != 3 or not arrays[role].size:
            raise FormatError(f"{role} has shape {arrays[role].shape}; expected 3 dimensions")
    hidden = arrays["R"].shape[2] if hidden_size is None else hidden_size
    shapes = {
        "W": (directions, gates * hidden, arrays["W"].shape[2]),
        "R": (directions, gates * hidden, hidden),
        "B": (directions, 2 * gates * hidden),
        "P": (directions, 3 * hidden),
    }
    for role, array in arrays.items():
        if array.shape != shapes[role]:
            raise FormatError(f"{role} has shape {array.shape}; expected {shapes[role]}")
