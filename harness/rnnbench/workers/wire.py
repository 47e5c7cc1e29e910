"""A problem as arrays and plain values, so that a worker builds it with its own `rnnops`."""

import pickle
import pkgutil
from dataclasses import asdict
from typing import Any, TypeAlias

from rnnbench.problems.cells import chosen_options, location_of
from rnnbench.problems.problem import Problem
from rnnops import RNN, Activation, Cell, InputError, UnavailableError, UnsupportedError, Weights
from rnnops.rnn import WeightsByLayer

Plain: TypeAlias = dict[str, Any]


def encode_problem(problem: Problem) -> Plain:
    return vars(problem) | {"rnn": encode_rnn(problem.rnn)}


def decode_problem(plain: Plain) -> Problem:
    fields: Plain = plain | {"rnn": decode_rnn(plain["rnn"])}
    return Problem(**fields)


def encode_rnn(rnn: RNN) -> Plain:
    # These are mostly absent, and a gate's base may not know their keywords.
    rare: Plain = {"heads": rnn.heads, "units": rnn.units} if rnn.extension else {}
    return {
        "cell": _encode_cell(rnn.cell),
        "reverse_cell": rnn.reverse_cell and _encode_cell(rnn.reverse_cell),
        "weights": encode_weights(rnn.weights),
        "extension": rnn.extension,
        "keywords": {"direction": rnn.direction, "dropout": rnn.dropout} | rnn.initial_state | rare,
    }


def decode_rnn(plain: Plain) -> RNN:
    if plain["extension"] and not hasattr(RNN, "extension"):
        raise UnsupportedError(f"this release of rnnops is too old for {plain['extension']}")
    return RNN(
        _decode_cell(plain["cell"]),
        decode_weights(plain["weights"]),
        reverse_cell=plain["reverse_cell"] and _decode_cell(plain["reverse_cell"]),
        **plain["keywords"],
    )


def encode_weights(weights: WeightsByLayer) -> list[list[Plain]]:
    """Weights, or their gradients."""
    return [[each.arrays() for each in layer] for layer in weights]


def decode_weights(plain: list[list[Plain]]) -> WeightsByLayer:
    return tuple(tuple(Weights(**arrays) for arrays in layer) for layer in plain)


def _encode_cell(cell: Cell) -> Plain:
    """The worker imports the class, so each side of a gate has its own, with its own defaults."""
    location, options = location_of(type(cell)), chosen_options(cell)
    if location.startswith("__main__:") or "<locals>" in location:
        raise InputError(
            f"a worker cannot import the cell {type(cell).__name__}, since it is defined in a "
            "function or in the main script. Move it to the top level of a module, or pass "
            "the implementation as an object, which then runs in this process"
        )
    activations = {
        name: asdict(options.pop(name)) for name in cell.activation_options() if name in options
    }
    # Pickled apart, so that an option of a class that the worker lacks cannot end the worker.
    return {"class": location, "options": pickle.dumps(options), "activations": activations}


def _decode_cell(plain: Plain) -> Cell:
    location = plain["class"]
    try:
        kind, options = pkgutil.resolve_name(location), pickle.loads(plain["options"])
    except (ImportError, AttributeError) as error:
        if location.startswith("rnnops:"):
            raise UnsupportedError(f"this release of rnnops has no {location}") from error
        raise UnavailableError(
            f"the worker cannot import the cell {location}: {error}. Its module must be installed "
            "or in the working directory, unless the implementation is passed as an object"
        ) from error
    activations = {name: Activation(**each) for name, each in plain["activations"].items()}
    cell: Cell = kind(**options, **activations)
    return cell
