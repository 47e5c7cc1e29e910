"""The recurrent nodes of a plain ONNX model: in the main graph, with their weights in the file."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from rnnops.arrays import Array, require_floats
from rnnops.errors import FormatError, InputError, import_extra
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.onnx.attributes import ATTRIBUTE_TYPES, OPERATORS, read_cells
from rnnops.rnn import DIRECTIONS, RNN, Weights

_WEIGHT_INPUTS = {"W": 1, "R": 2, "B": 3, "P": 7}  # where each stands among a node's inputs


def read_layers(contents: bytes) -> dict[str, RNN]:
    model = _parse(contents)
    _refuse_what_would_be_missed(model)
    constants = _Constants(model.graph)
    layers: dict[str, RNN] = {}
    for node in filter(_is_recurrent, model.graph.node):
        name = str(node.name or node.op_type.lower())
        while name in layers:  # names are optional, and need not differ
            name += f"_{len(layers)}"
        try:
            layers[name] = _read_node(node, constants)
        except InputError as error:
            raise FormatError(f"{node.op_type} node {name!r}: {error}") from None
    if not layers:
        raise FormatError(
            "no RNN, LSTM or GRU node was found. "
            "A cell that is spelled out in other operators cannot be read"
        )
    return layers


def _parse(contents: bytes) -> Any:
    onnx = import_extra("onnx", "onnx")
    damaged = "it is not an ONNX model, or it is truncated or damaged"
    try:
        model = onnx.load_model_from_string(contents)
    except import_extra("google.protobuf.message", "onnx").DecodeError:
        raise FormatError(damaged) from None
    if not model.HasField("graph"):
        raise FormatError(damaged)
    return model


def _is_recurrent(node: Any) -> bool:
    return node.op_type in OPERATORS.values() and node.domain in ("", "ai.onnx")


def _nested_nodes(nodes: Iterable[Any]) -> Iterator[Any]:
    """The nodes of all subgraphs below these."""
    for attribute in (each for node in nodes for each in node.attribute):
        for graph in (attribute.g, *attribute.graphs):
            yield from graph.node
            yield from _nested_nodes(graph.node)


def _refuse_what_would_be_missed(model: Any) -> None:
    in_functions = [node for function in model.functions for node in function.node]
    hidden = [*in_functions, *_nested_nodes([*model.graph.node, *in_functions])]
    for node in filter(_is_recurrent, hidden):
        raise FormatError(
            f"{node.op_type} node {node.name!r} is inside a subgraph or function; "
            "only nodes of the main graph can be read"
        )
    for node in (*model.graph.node, *hidden):
        if node.op_type == "DynamicQuantizeLSTM":
            raise FormatError(f"node {node.name!r} is a quantised LSTM; load the float model")


class _Constants:
    """The tensors that stand in a graph as they are."""

    def __init__(self, graph: Any) -> None:
        self._onnx = import_extra("onnx", "onnx")
        self._tensors = {tensor.name: tensor for tensor in graph.initializer}
        self._makers = {output: node.op_type for node in graph.node for output in node.output}
        for node in graph.node:
            if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
                self._tensors |= dict.fromkeys(node.output, node.attribute[0].t)
            elif node.op_type == "Identity" and node.input and node.input[0] in self._tensors:
                self._tensors |= dict.fromkeys(node.output, self._tensors[node.input[0]])

    def read(self, role: str, name: str) -> Array:
        tensor = self._tensors.get(name)
        if tensor is None:
            maker = self._makers.get(name)
            source = f"computed by a {maker} node" if maker else "not stored in the file"
            raise FormatError(f"{role} ({name!r}) is {source}; expected a constant")
        if tensor.data_location == self._onnx.TensorProto.EXTERNAL:
            raise FormatError(
                f"{role} ({name!r}) is stored in another file. "
                "Make one file of it: onnx.save(onnx.load(path), new_path)"
            )
        try:
            array: Array = self._onnx.numpy_helper.to_array(tensor)
        except (ValueError, TypeError, KeyError) as error:
            raise FormatError(f"{role} ({name!r}) is damaged: {error}") from None
        require_floats(role, array)
        return array.astype(np.float64 if array.dtype == np.float64 else np.float32)


def _read_attributes(node: Any) -> dict[str, Any]:
    onnx = import_extra("onnx", "onnx")
    attributes = {}
    for attribute in node.attribute:
        expected = ATTRIBUTE_TYPES.get(attribute.name)
        if expected is None:
            raise FormatError(f"it has the unknown attribute {attribute.name!r}")
        if attribute.type != getattr(onnx.AttributeProto, expected) or attribute.ref_attr_name:
            raise FormatError(f"its attribute {attribute.name} is not of type {expected}")
        value = onnx.helper.get_attribute_value(attribute)
        attributes[attribute.name] = (
            [_plain(each) for each in value] if isinstance(value, list) else _plain(value)
        )
    return attributes


def _plain(value: Any) -> Any:
    """Text as text, and a float32 as the short decimal that it was written from."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return float(str(np.float32(value))) if isinstance(value, float) else value


def _read_node(node: Any, constants: _Constants) -> RNN:
    attributes = _read_attributes(node)
    direction = attributes.get("direction", "forward")
    if direction not in DIRECTIONS:
        raise FormatError(f"direction is {direction!r}; expected one of {', '.join(DIRECTIONS)}")
    cells = read_cells(node.op_type, attributes, 2 if direction == "bidirectional" else 1)
    names = dict(enumerate(node.input))
    arrays = {
        role: constants.read(role, names[index])
        for role, index in _WEIGHT_INPUTS.items()
        if names.get(index)
    }
    _check_shapes(arrays, len(cells), len(cells[0].gates), attributes.get("hidden_size"))

    def weights(side: int) -> Weights:
        bias_ih, bias_hh = np.split(arrays["B"][side], 2) if "B" in arrays else (None, None)
        peepholes = arrays["P"][side].reshape(3, -1) if "P" in arrays else None
        stored = Weights(arrays["W"][side], arrays["R"][side], bias_ih, bias_hh, peepholes)
        return reorder_weights(stored, cells[0], GATE_ORDERS["ONNX"], OWN)

    layer = tuple(map(weights, range(len(cells))))
    return RNN(cells[0], (layer,), direction=direction, reverse_cell=cells[-1])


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
