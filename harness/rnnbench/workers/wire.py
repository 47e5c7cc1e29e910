"""A problem as arrays and plain values, so that a worker builds it with its own `rnnops`."""

from dataclasses import asdict
from typing import Any, TypeAlias

from rnnbench.problems.problem import Problem
from rnnops import RNN, Activation, Cell, Weights
from rnnops.options import CELLS
from rnnops.rnn import WeightsByLayer

Plain: TypeAlias = dict[str, Any]


def encode_problem(problem: Problem) -> Plain:
    return vars(problem) | {"rnn": encode_rnn(problem.rnn)}


def decode_problem(plain: Plain) -> Problem:
    fields: Plain = plain | {"rnn": decode_rnn(plain["rnn"])}
    return Problem(**fields)


def encode_rnn(rnn: RNN) -> Plain:
    return {
        "cell": _encode_cell(rnn.cell),
        "reverse_cell": rnn.reverse_cell and _encode_cell(rnn.reverse_cell),
        "direction": rnn.direction,
        "dropout": rnn.dropout,
        "weights": encode_weights(rnn.weights),
        "initial_state": rnn.initial_state,
    }


def decode_rnn(plain: Plain) -> RNN:
    return RNN(
        _decode_cell(plain["cell"]),
        decode_weights(plain["weights"]),
        direction=plain["direction"],
        dropout=plain["dropout"],
        reverse_cell=plain["reverse_cell"] and _decode_cell(plain["reverse_cell"]),
        **plain["initial_state"],  # mostly empty, and a gate's base may not know the keywords
    )


def encode_weights(weights: WeightsByLayer) -> list[list[Plain]]:
    """Weights, or their gradients."""
    return [[each.arrays() for each in layer] for layer in weights]


def decode_weights(plain: list[list[Plain]]) -> WeightsByLayer:
    return tuple(tuple(Weights(**arrays) for arrays in layer) for layer in plain)


def _encode_cell(cell: Cell) -> Plain:
    return {"name": cell.name, "options": asdict(cell)}


def _decode_cell(plain: Plain) -> Cell:
    kind, options = CELLS[plain["name"]], plain["options"]
    activations = {name: Activation(**options[name]) for name in kind.activation_options()}
    return kind(**options | activations)
