"""The flat parameter vector of cuDNN, SINGA and MXNet's fused operator.

It holds the matrices of every layer and direction, and after all of them the biases.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from rnnops.arrays import Array, as_array, require_floats, to_host
from rnnops.errors import InputError, UnsupportedError
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.torch import MODES, why_no_mode
from rnnops.rnn import RNN, Weights, require_rnn
from rnnops.rnn_checks import require_sizes, weight_shapes

_CELLS = {mode.lower(): cell for mode, cell in MODES.items()}


def _blocks(layers: int, directions: int, projected: bool) -> Iterator[tuple[int, int, str]]:
    """The layer, direction and name of each array, in the vector's order."""
    matrices = ("weight_ih", "weight_hh", *(("projection",) if projected else ()))
    for names in (matrices, ("bias_ih", "bias_hh")):
        for layer in range(layers):
            for direction in range(directions):
                yield from ((layer, direction, name) for name in names)


def from_cudnn(
    flat: Any,
    cell: str,
    input_size: int,
    hidden_size: int,
    num_layers: int = 1,
    bidirectional: bool = False,
    projection_size: int = 0,
) -> RNN:
    """A copy of the weights in `flat`. `cell` is rnn_tanh, rnn_relu, lstm or gru."""
    if not isinstance(cell, str) or cell not in _CELLS:
        raise InputError(f"cell is {cell!r}; expected one of {', '.join(_CELLS)}")
    if projection_size and cell != "lstm":
        raise InputError(f"projection_size is {projection_size} for a {cell} cell; expected lstm")
    require_sizes(input_size, hidden_size, num_layers, projection_size)
    flat = to_host(as_array("flat", flat))
    require_floats("flat", flat)
    kind, directions = _CELLS[cell], 2 if bidirectional else 1
    first, upper = (
        weight_shapes(kind, inputs, hidden_size, projection_size)
        for inputs in (input_size, directions * (projection_size or hidden_size))
    )
    in_first, in_upper = (
        sum(math.prod(shapes[name]) for _, _, name in _blocks(1, directions, projection_size > 0))
        for shapes in (first, upper)
    )
    expected = in_first + (num_layers - 1) * in_upper
    if flat.shape != (expected,):
        raise InputError(f"flat has shape {flat.shape}; expected ({expected},) for these sizes")

    arrays: list[list[dict[str, Array]]] = [
        [{} for _ in range(directions)] for _ in range(num_layers)
    ]
    for layer, direction, name in _blocks(num_layers, directions, projection_size > 0):
        shape = (upper if layer else first)[name]
        block, flat = np.split(flat, [math.prod(shape)])
        arrays[layer][direction][name] = block.reshape(shape).copy()
    weights = tuple(
        tuple(reorder_weights(Weights(**each), kind, GATE_ORDERS["cuDNN"], OWN) for each in layer)
        for layer in arrays
    )
    return RNN(kind, weights, direction="bidirectional" if bidirectional else "forward")


def to_cudnn(rnn: RNN) -> Array:
    """The vector that `from_cudnn` reads. It always has biases: zeros, if the RNN has none."""
    require_rnn(rnn)
    if reason := why_no_mode(rnn, "cuDNN"):
        raise UnsupportedError(reason)
    if rnn.initial_state:
        raise UnsupportedError(
            f"the vector has no place for the RNN's own {' and '.join(rnn.initial_state)}. "
            "Pass rnn.without_initial_state(), and give cuDNN the state in each call"
        )
    arrays = [
        [
            reorder_weights(each.map(to_host), rnn.cell, OWN, GATE_ORDERS["cuDNN"]).arrays()
            for each in layer
        ]
        for layer in rnn.weights
    ]
    no_bias = np.zeros_like(arrays[0][0]["weight_hh"][:, 0])
    blocks = _blocks(rnn.num_layers, rnn.num_directions, rnn.projection_size > 0)
    return np.concatenate(
        [arrays[layer][direction].get(name, no_bias).ravel() for layer, direction, name in blocks]
    )
