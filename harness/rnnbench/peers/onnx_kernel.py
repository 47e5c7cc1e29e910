"""What the peers that read ONNX share: the graph, its inputs, and its outputs in our shapes."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from rnnbench.peers.adapter import Modes
from rnnbench.peers.onnx_layout import batch_major, refusal_of_layout
from rnnops.arrays import Array
from rnnops.formats.onnx import GraphInputs, to_node_chain
from rnnops.implementation import KernelOutputs, Precision
from rnnops.rnn import RNN

if TYPE_CHECKING:
    from onnx import ModelProto

Feeds: TypeAlias = dict[str, Array]  # in the order of the graph's inputs
RunGraph: TypeAlias = Callable[[Feeds], Sequence[Array]]

MOST_GRAPHS = 16  # each holds a copy of the weights


class OnnxKernel:
    """One graph for each set of inputs, so that an omitted state is omitted for the runtime too."""

    modes = Modes()

    def __init__(
        self, rnn: RNN, precision: Precision, threads: int, fixed_shapes: bool = False
    ) -> None:
        self.rnn = rnn
        self.precision = precision
        # A runtime lowers the precision of a float32 graph by itself.
        self.graph_type = "float64" if precision == "float64" else "float32"
        self.threads = threads
        self._fixed_shapes = fixed_shapes
        self._runners: dict[tuple[GraphInputs, tuple[int, int] | None], RunGraph] = {}

    def in_modes(self, modes: Modes) -> Self:
        self.modes = modes
        return self

    def load(self, model: "ModelProto") -> RunGraph:
        raise NotImplementedError

    def __call__(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> KernelOutputs:
        with refusal_of_layout() if self.modes.batch_first else nullcontext():
            return self._run(x, h0, c0, lengths)

    def _run(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> KernelOutputs:
        inputs = GraphInputs(h0 is not None, c0 is not None, lengths is not None)
        shape = (x.shape[0], x.shape[1]) if self._fixed_shapes else None
        runner = self._runners.get((inputs, shape))
        if runner is None:
            if len(self._runners) >= MOST_GRAPHS:
                self._runners.clear()
            model = to_node_chain(self.rnn, inputs, self.graph_type, shape)
            runner = self.load(batch_major(model) if self.modes.batch_first else model)
            self._runners[inputs, shape] = runner
        return self.outputs(runner(self._feeds(x, h0, c0, lengths)))

    def outputs(self, results: Sequence[Array]) -> KernelOutputs:
        """The graph's results in the library's shapes."""
        y, *states = results
        layers = self.rnn.num_layers
        steps, directions, batch, hidden = y.shape
        return (
            y.swapaxes(1, 2).reshape(steps, batch, directions * hidden),
            np.concatenate(states[:layers]),
            np.concatenate(states[layers:]) if self.rnn.has_cell_state else None,
        )

    def graph_for(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None, fixed: bool
    ) -> tuple["ModelProto", Feeds]:
        """A timed call's graph, and views of its arguments. A runtime plans best if `fixed`."""
        inputs = GraphInputs(h0 is not None, c0 is not None, lengths is not None)
        shape = (x.shape[0], x.shape[1]) if fixed else None
        model = to_node_chain(self.rnn, inputs, self.graph_type, shape)
        return model, self._feeds(x, h0, c0, lengths)

    def graph_for_stream(self, x: Array, fixed: bool) -> tuple["ModelProto", Feeds]:
        """It takes zeros after `x`, in the order of the states that follow its `y`."""
        rnn = self.rnn
        h0, c0 = np.zeros((2, rnn.num_layers, x.shape[1], rnn.hidden_size), self.graph_type)
        return self.graph_for(x, h0, c0 if rnn.has_cell_state else None, None, fixed)

    def _feeds(self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None) -> Feeds:
        feeds = {"x": x}
        for name, state in (("h0", h0), ("c0", c0)):
            parts = [] if state is None else np.split(state, self.rnn.num_layers)
            feeds |= {f"{name}_l{layer}": part for layer, part in enumerate(parts)}
        if lengths is not None:
            feeds["lengths"] = np.asarray(lengths, np.int32)
        return feeds
