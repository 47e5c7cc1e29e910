"""An RNN as an ONNX model: one recurrent node per layer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rnnops.arrays import Array, to_host
from rnnops.errors import InputError, UnsupportedError, import_extra
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.onnx.attributes import ACTIVATIONS, OPERATORS, write_attributes
from rnnops.rnn import RNN, require_rnn

if TYPE_CHECKING:
    from onnx import ModelProto

# The recurrent operators have only gained a type since, and more runtimes read this one.
OPSET = 14
FLOAT_TYPES = ("float64", "float32", "float16")


class GraphInputs(NamedTuple):
    """Which optional inputs a graph takes. ONNX cannot leave that until the call."""

    h0: bool = False
    c0: bool = False
    lengths: bool = False


def why_not_onnx(rnn: RNN) -> str | None:
    """Why ONNX's operators cannot express this RNN, if they cannot."""
    if rnn.extension:
        return f"ONNX cannot express {rnn.extension}"
    if rnn.cell.name not in OPERATORS:
        return f"ONNX has no {rnn.cell.name} cell"
    if rnn.projection_size:
        return "ONNX's LSTM has no projection"
    for activation in (each for cell in rnn.cells for each in cell.activations):
        if activation.kind not in ACTIVATIONS:
            return f"ONNX's recurrent operators have no {activation.kind} activation"
    return None


def to_onnx(
    rnn: RNN,
    *,
    h0: bool = False,
    c0: bool = False,
    lengths: bool = False,
    batch_first: bool = False,
    precision: str = "float32",
) -> "ModelProto":
    """A model from `x`, and the inputs asked for, to `y`, `h` and, for an LSTM, `c`.

    Shapes are those of a compiled RNN, for any steps and batch. It computes what a call does, so
    dropout has no part in it. The RNN's own initial state is stored, and is the input's default.
    """
    asked = GraphInputs(h0, c0, lengths)
    graph = _Graph(rnn, asked, precision, ("steps", "batch"))
    layers = range(rnn.num_layers)
    axes = ("batch", "steps") if batch_first else ("steps", "batch")
    graph.input("x", (*axes, rnn.input_size))
    x = graph.node("Transpose", ["x"], "x_time_major", perm=[1, 0, 2]) if batch_first else "x"
    state_shape = (rnn.num_layers * rnn.num_directions, "batch", rnn.hidden_size)
    for name in graph.initial_states:
        is_stored = name in rnn.initial_state
        if getattr(asked, name):
            rows = f"{name}_rows" if is_stored else "batch"
            graph.input(name, (state_shape[0], rows, rnn.hidden_size))
        state = graph.stored_state(name, x) if is_stored else name
        graph.node("Split", [state], *(f"{name}_l{layer}" for layer in layers), axis=0)
    graph.merge_directions(graph.chain(x), "y", batch_first)
    graph.output("y", (*axes, rnn.output_size))
    for name in graph.final_states:
        graph.node("Concat", [f"{name}_l{layer}" for layer in layers], name, axis=0)
        graph.output(name, state_shape)
    return graph.model()


def to_node_chain(
    rnn: RNN,
    inputs: GraphInputs,
    precision: str = "float32",
    fixed_shape: tuple[int, int] | None = None,
) -> "ModelProto":
    """The least graph that computes the RNN, so that a runtime is judged on its recurrent nodes.

    It takes `x`, `h0_l0`, ..., `c0_l0`, ... and `lengths`. It gives the last node's own output,
    [steps, directions, batch, hidden], then each layer's h, then each layer's c.
    """
    if rnn.initial_state:
        raise InputError("rnn has an initial state of its own; expected it as the graph's inputs")
    steps, batch = fixed_shape or ("steps", "batch")
    graph = _Graph(rnn, inputs, precision, (steps, batch))
    state_shape = (rnn.num_directions, batch, rnn.hidden_size)
    graph.input("x", (steps, batch, rnn.input_size))
    for name in graph.initial_states:
        for layer in range(rnn.num_layers):
            graph.input(f"{name}_l{layer}", state_shape)
    graph.output(graph.chain("x"), (steps, *state_shape))
    for name in graph.final_states:
        for layer in range(rnn.num_layers):
            graph.output(f"{name}_l{layer}", state_shape)
    return graph.model()


class _Graph:
    """A graph in the making. Layer n reads `h0_ln` and `c0_ln` and writes `h_ln` and `c_ln`."""

    def __init__(
        self, rnn: RNN, inputs: GraphInputs, precision: str, shape: tuple[int | str, int | str]
    ) -> None:
        require_rnn(rnn)
        if reason := why_not_onnx(rnn):
            raise UnsupportedError(reason)
        if inputs.c0 and not rnn.has_cell_state:
            raise InputError(f"c0 is asked for with a {rnn.cell.name} cell; expected an LSTM")
        if precision not in FLOAT_TYPES:
            raise InputError(f"precision is {precision!r}; expected {', '.join(FLOAT_TYPES)}")
        self._onnx = import_extra("onnx", "onnx")
        self._rnn, self._has_lengths, self._precision = rnn, inputs.lengths, precision
        self._batch = shape[1]
        self._graph = self._onnx.GraphProto(name=rnn.cell.name)
        self.initial_states = [
            name for name in ("h0", "c0") if getattr(inputs, name) or name in rnn.initial_state
        ]
        self.final_states = ["h", "c"] if rnn.has_cell_state else ["h"]

    def input(self, name: str, shape: Sequence[int | str], dtype: str | None = None) -> None:
        self._graph.input.append(self._value(name, shape, dtype or self._precision))

    def output(self, name: str, shape: Sequence[int | str]) -> None:
        self._graph.output.append(self._value(name, shape, self._precision))

    def node(self, operator: str, inputs: list[str], *outputs: str, **attributes: Any) -> str:
        self._graph.node.append(
            self._onnx.helper.make_node(operator, inputs, outputs, **attributes)
        )
        return outputs[0]

    def stored_state(self, name: str, x: str) -> str:
        """Store the RNN's state as `name`, and return the name of it spread over x's batch."""
        self._constant(name, to_host(self._rnn.initial_state[name]).astype(self._precision))
        one = self._constant(f"{name}_one", np.array([1]))
        batch = self.node(
            "Gather", [self.node("Shape", [x], f"{name}_x_shape"), one], f"{name}_batch"
        )
        shape = self.node("Concat", [one, batch, one], f"{name}_shape", axis=0)
        return self.node("Expand", [name, shape], f"{name}_by_row")

    def chain(self, x: str) -> str:
        """Add every layer, and return the name of the last node's output."""
        if self._has_lengths:
            self.input("lengths", (self._batch,), "int32")
        y = self._layer(0, x)
        for layer in range(1, self._rnn.num_layers):
            y = self._layer(layer, self.merge_directions(y, f"x_l{layer}"))
        return y

    def merge_directions(self, y: str, name: str, batch_first: bool = False) -> str:
        """From [steps, directions, batch, hidden] to [steps, batch, directions * hidden]."""
        if self._rnn.num_directions == 1 and not batch_first:
            return self.node("Squeeze", [y, self._constant(f"{name}_axes", np.array([1]))], name)
        order = [2, 0, 1, 3] if batch_first else [0, 2, 1, 3]
        y = self.node("Transpose", [y], f"{y}_by_row", perm=order)
        shape = np.array([0, 0, self._rnn.output_size])  # 0 keeps the input's size
        return self.node("Reshape", [y, self._constant(f"{name}_shape", shape)], name)

    def model(self) -> "ModelProto":
        helper = self._onnx.helper
        model: ModelProto = helper.make_model_gen_version(
            self._graph, producer_name="rnnops", opset_imports=[helper.make_opsetid("", OPSET)]
        )
        return model

    def _layer(self, layer: int, x: str) -> str:
        rnn = self._rnn
        directions = [
            reorder_weights(each.map(to_host), rnn.cell, OWN, GATE_ORDERS["ONNX"]).arrays()
            for each in rnn.weights[layer]
        ]

        def stacked(name: str, *parts: str) -> str:
            if parts[0] not in directions[0]:
                return ""
            array = np.stack([np.concatenate([one[part] for part in parts]) for one in directions])
            if name == "P":
                array = array.reshape(len(array), -1)
            return self._constant(f"{name}_l{layer}", array.astype(self._precision, copy=False))

        inputs = [
            x,
            stacked("W", "weight_ih"),
            stacked("R", "weight_hh"),
            stacked("B", "bias_ih", "bias_hh"),
            "lengths" if self._has_lengths else "",
            *(f"{name}_l{layer}" if name in self.initial_states else "" for name in ("h0", "c0")),
            stacked("P", "peepholes"),
        ]
        while not inputs[-1]:
            inputs.pop()
        outputs = [f"{name}_l{layer}" for name in ("y", *self.final_states)]
        operator, name = OPERATORS[rnn.cell.name], f"{rnn.cell.name}_l{layer}"
        return self.node(operator, inputs, *outputs, name=name, **write_attributes(rnn))

    def _constant(self, name: str, array: Array) -> str:
        self._graph.initializer.append(self._onnx.numpy_helper.from_array(array, name))
        return name

    def _value(self, name: str, shape: Sequence[int | str], dtype: str) -> Any:
        element = self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self._onnx.helper.make_tensor_value_info(name, element, shape)
