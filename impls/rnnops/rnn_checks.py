"""The options, shapes and states that an RNN may have."""

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np

from rnnops.arrays import Array, require_floats
from rnnops.cells import Cell
from rnnops.errors import InputError, InputTypeError

if TYPE_CHECKING:
    from rnnops.rnn import RNN


def weight_shapes(
    cell: Cell, inputs: int, hidden_size: int, projection_size: int = 0, heads: int = 1
) -> dict[str, tuple[int, ...]]:
    """The shape of each array that one direction of one layer may have."""
    rows = len(cell.gates) * hidden_size
    shapes: dict[str, tuple[int, ...]] = {
        "weight_ih": (rows, inputs),
        "weight_hh": (rows, projection_size or hidden_size // heads),
        "bias_ih": (rows,),
        "bias_hh": (rows,),
    }
    if not cell.recurrent:
        del shapes["weight_hh"], shapes["bias_hh"]
    if not cell.traits.declared:
        shapes["peepholes"] = (3, hidden_size)
    if projection_size:
        shapes["projection"] = (projection_size, hidden_size)
    if cell.vectors:
        shapes["vectors"] = (len(cell.vectors), hidden_size)
    return shapes


def require_sizes(input_size: int, hidden_size: int, num_layers: int, projection_size: int) -> None:
    for name, size, least in (
        ("input_size", input_size, 1),
        ("hidden_size", hidden_size, 1),
        ("num_layers", num_layers, 1),
        ("projection_size", projection_size, 0),
    ):
        if not isinstance(size, int | np.integer) or size < least:
            raise InputError(f"{name} is {size!r}; expected a whole number from {least} up")


def check_cell(name: str, cell: object) -> None:
    if not isinstance(cell, Cell):
        raise InputTypeError(f"{name} is {cell!r}; expected a cell, such as rnnops.LSTMCell()")
    _ = cell.traits  # which checks a declaration


def check_heads(cell: Cell, heads: int, hidden_size: int, projection_size: int) -> None:
    if not isinstance(heads, int | np.integer) or heads < 1 or hidden_size % heads:
        raise InputError(
            f"heads is {heads!r}; expected a whole divisor of {hidden_size}, the hidden size"
        )
    for obstacle, words in (
        (not cell.recurrent, f"a {cell.name} cell, which is not recurrent"),
        (cell.traits.reset_before, "a GRU with reset_after=False"),
        (projection_size, "a projection"),
    ):
        if heads > 1 and obstacle:
            raise InputError(f"heads is {heads}; expected 1 with {words}")


def check_options(rnn: "RNN") -> None:
    check_cell("cell", rnn.cell)
    if not isinstance(rnn.dropout, Real) or not 0 <= float(rnn.dropout) <= 1:
        raise InputError(f"dropout is {rnn.dropout!r}; expected a rate from 0 to 1")
    if not isinstance(rnn.heads, int | np.integer):
        raise InputTypeError(f"heads is {rnn.heads!r}; expected a whole number")
    if rnn.reverse_cell is None:
        return
    check_cell("reverse_cell", rnn.reverse_cell)
    if rnn.direction != "bidirectional":
        raise InputError(f"reverse_cell is given for a {rnn.direction} RNN; expected bidirectional")
    activations = {
        name: getattr(rnn.reverse_cell, name, "relu") for name in rnn.cell.activation_options()
    }
    if replace(rnn.cell, **activations) != rnn.reverse_cell:
        raise InputError(
            f"reverse_cell is {rnn.reverse_cell}; expected cell, but for its activations"
        )


def check_weights(rnn: "RNN") -> None:
    first = rnn.weights[0][0].arrays()
    _check_first_weights(rnn, first)
    sizes = rnn.hidden_size, rnn.projection_size, rnn.heads
    check_heads(rnn.cell, rnn.heads, *sizes[:2])
    for index, layer in enumerate(rnn.weights):
        shapes = weight_shapes(rnn.cell, rnn.output_size if index else rnn.input_size, *sizes)
        for direction, weights in enumerate(layer):
            place, arrays = f"weights[{index}][{direction}]", weights.arrays()
            if arrays.keys() != first.keys():
                raise InputError(
                    f"{place} has {', '.join(arrays)}; expected {', '.join(first)}, as the first"
                )
            for name, array in arrays.items():
                require_floats(f"{place}.{name}", array)
                if array.shape != shapes[name]:
                    raise InputError(
                        f"{place}.{name} has shape {array.shape}; expected {shapes[name]}"
                    )


def check_initial_state(rnn: "RNN") -> None:
    if rnn.c0 is not None and not rnn.has_cell_state:
        raise InputError(f"c0 is given for a {rnn.cell.name} cell; expected None")
    for name, state in rnn.initial_state.items():
        require_floats(name, state)
        count = rnn.num_layers * rnn.num_directions
        width = rnn.state_size if name == "h0" else rnn.c_size
        if state.ndim != 3 or state.shape[::2] != (count, width) or not state.size:
            raise InputError(
                f"{name} has shape {state.shape}; expected ({count}, 1 or batch, {width}), "
                "which is (layers x directions, rows, width)"
            )
    batches = [state.shape[1] for state in rnn.initial_state.values()]
    if len(set(batches) - {1}) > 1:
        raise InputError(f"c0 has {batches[1]} rows; expected 1 or {batches[0]}, as h0")


def _check_first_weights(rnn: "RNN", first: dict[str, Array]) -> None:
    """The first weights set the sizes and options that all others are held to."""
    _check_which_weights(rnn, first)
    for name, array in first.items():
        axes, kind = (1, "vector") if name.startswith("bias") else (2, "matrix")
        if name != "peepholes" and (array.ndim != axes or not array.size):
            raise InputError(
                f"weights[0][0].{name} has shape {array.shape}; expected a non-empty {kind}"
            )
    gates = len(rnn.cell.gates)
    sizing = next((name for name in ("weight_hh", "weight_ih", "bias_ih") if name in first), None)
    if sizing and first[sizing].shape[0] % gates:
        raise InputError(
            f"weights[0][0].{sizing} has shape {first[sizing].shape}; "
            f"expected {gates} equal blocks of rows, one per {rnn.cell.name} gate"
        )
    if not first and not (isinstance(rnn.units, int | np.integer) and rnn.units > 0):
        raise InputError(f"units is {rnn.units!r}; expected the hidden size, which no array gives")
    if rnn.units not in (None, rnn.hidden_size):
        raise InputError(
            f"units is {rnn.units!r}; expected None, or {rnn.hidden_size} as the weights"
        )


def _check_which_weights(rnn: "RNN", first: dict[str, Array]) -> None:
    cell, traits = rnn.cell, rnn.cell.traits
    for name, allowed, expected in (
        ("weight_hh", cell.recurrent, "None, as it is not recurrent"),
        ("bias_hh", cell.recurrent, "None, as it is not recurrent"),
        ("peepholes", traits.takes_peepholes, "lstm"),
        ("projection", traits.takes_projection, "lstm"),
        ("vectors", cell.vectors, "None, as it names no vectors"),
    ):
        if name in first and not allowed:
            raise InputError(
                f"weights[0][0] has {name} for a {cell.name} cell; expected {expected}"
            )
    for name, needed in (("weight_hh", cell.recurrent), ("vectors", cell.vectors)):
        if needed and name not in first:
            raise InputError(
                f"weights[0][0].{name} is None; expected a matrix for a {cell.name} cell"
            )
    if rnn.projected and rnn.num_layers > 1:
        raise InputError(
            f"weight_ih is None in an RNN of {rnn.num_layers} layers; expected one layer, "
            "since only x can be already projected"
        )
    if ("bias_ih" in first) != ("bias_hh" in first) and not rnn.extension:
        raise InputError("weights[0][0] has one bias; expected bias_ih and bias_hh, or neither")
