"""Paddle's `lstm` and `gru` operators, and the layers and groups of its first interface."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnnops.arrays import Array, as_array
from rnnops.cells import RELU, SIGMOID, TANH, Activation, Cell, GRUCell, LSTMCell
from rnnops.errors import InputError, UnsupportedError
from rnnops.formats.gates import GATE_ORDERS, OWN, reorder_weights
from rnnops.formats.reading import float_copy
from rnnops.rnn import RNN, Weights

_IDENTITY = Activation("affine")
_ACTIVATIONS = {
    "sigmoid": SIGMOID,
    "tanh": TANH,
    "relu": RELU,
    "identity": _IDENTITY,
    "linear": _IDENTITY,
}


@dataclass(frozen=True)
class _Operator:
    cell: Cell  # with Paddle's default activations
    activations: dict[str, str]  # Paddle's option -> the cell's
    reverse: str  # what Paddle calls that option
    others: tuple[str, ...] = ()


_GRU = GRUCell(reset_after=False)
_FIRST_GRU = {"gate_act": "gate_activation", "act": "candidate_activation"}
_FIRST_LSTM = _FIRST_GRU | {"state_act": "output_activation"}
_OPERATORS = {
    "lstm": _Operator(
        LSTMCell(),
        {
            "gate_activation": "gate_activation",
            "candidate_activation": "candidate_activation",
            "cell_activation": "output_activation",
        },
        "is_reverse",
        ("use_peepholes",),
    ),
    "gru": _Operator(
        _GRU,
        {"gate_activation": "gate_activation", "activation": "candidate_activation"},
        "is_reverse",
        ("origin_mode",),
    ),
    "lstmemory": _Operator(LSTMCell(), _FIRST_LSTM, "reverse"),
    "lstmemory_group": _Operator(
        LSTMCell(output_activation=SIGMOID), _FIRST_LSTM, "reverse", ("mixed_bias",)
    ),
    "gru_group": _Operator(_GRU, _FIRST_GRU, "reverse"),
}


def from_paddle(
    op: str, weight: Any, bias: Any = None, *, input_weight: Any = None, **options: Any
) -> RNN:
    """A copy of one layer's parameters. `options` are those of `op`, under Paddle's names.

    The RNN takes Paddle's projected input, as wide as `weight`. With `input_weight`, the
    [inputs, width] matrix of the projection before the layer, it takes that projection's input.
    """
    operator = _operator(op)
    known = [operator.reverse, *operator.activations, *operator.others]
    if unknown := options.keys() - known:
        raise InputError(f"{op} has no option {min(unknown)}; expected {', '.join(known)}")
    for name in (operator.reverse, "use_peepholes", "origin_mode"):
        if isinstance(options.get(name), str):  # "false" would count as true
            raise InputError(f"{name} is {options[name]!r}; expected True or False")
    activations: dict[str, Any] = {
        own: _activation(name, options[name])
        for name, own in operator.activations.items()
        if options.get(name) is not None
    }
    cell, weight = replace(operator.cell, **activations), float_copy("weight", weight)
    gates = len(cell.gates)
    if weight.ndim != 2 or not weight.size or weight.shape[1] != gates * weight.shape[0]:
        raise InputError(f"weight has shape {weight.shape}; expected (hidden, {gates} x hidden)")
    from_input = _input_matrix(input_weight, weight)
    if isinstance(cell, GRUCell):
        stored = _gru_weights(cell, from_input, weight, bias, bool(options.get("origin_mode")))
    else:
        biases, peepholes = _lstm_biases(op, weight, bias, options)
        stored = Weights(from_input, weight.T, biases, np.zeros_like(biases), peepholes)
    weights = reorder_weights(stored, cell, GATE_ORDERS["Paddle"], OWN)
    direction: Any = "reverse" if options.get(operator.reverse) else "forward"
    return RNN(cell, ((weights,),), direction=direction)


def paddle_boot(op: str, memory_boot: Any) -> dict[str, Array]:
    """A group's `memory_boot`, [batch, hidden], as the keyword argument of a call or a stream.

    It is a GRU's first h, but an LSTM's first c, whose h starts at zero.
    """
    state = as_array("memory_boot", memory_boot)
    if state.ndim != 2:
        raise InputError(f"memory_boot has shape {state.shape}; expected (batch, hidden)")
    return {"c0" if isinstance(_operator(op).cell, LSTMCell) else "h0": state[None]}


def _operator(op: str) -> _Operator:
    if not isinstance(op, str) or op not in _OPERATORS:
        raise InputError(f"op is {op!r}; expected one of {', '.join(_OPERATORS)}")
    return _OPERATORS[op]


def _activation(option: str, name: object) -> Activation:
    if str(name) not in _ACTIVATIONS:
        raise InputError(f"{option} is {name!r}; expected one of {', '.join(_ACTIVATIONS)}")
    return _ACTIVATIONS[str(name)]


def _input_matrix(input_weight: Any, weight: Array) -> Array:
    width = weight.shape[1]
    if input_weight is None:
        return np.eye(width, dtype=weight.dtype)
    matrix = float_copy("input_weight", input_weight)
    if matrix.shape[1:] != (width,):
        raise InputError(f"input_weight has shape {matrix.shape}; expected (inputs, {width})")
    return matrix.T


def _vector(name: str, value: Any, weight: Array, *blocks: int) -> Array:
    """A row of one of these numbers of blocks; None stands for zeros, of the first."""
    sizes = [count * len(weight) for count in blocks]
    row = np.zeros(sizes[0], weight.dtype) if value is None else float_copy(name, value)
    if row.size not in sizes or row.shape not in ((row.size,), (1, row.size)):
        expected = " or ".join(f"(1, {size})" for size in sizes)
        raise InputError(f"{name} has shape {row.shape}; expected {expected}")
    return row.ravel()


def _lstm_biases(
    op: str, weight: Array, bias: Any, options: dict[str, Any]
) -> tuple[Array, Array | None]:
    """The gates' biases, and the peepholes."""
    if op == "lstmemory_group":
        biases = _vector("mixed_bias", options.get("mixed_bias"), weight, 4)
        return biases, None if bias is None else _vector("bias", bias, weight, 3).reshape(3, -1)
    wanted = options.get("use_peepholes")
    blocks = (4, 7) if wanted is None else (7,) if wanted else (4,)
    biases, peepholes = np.split(_vector("bias", bias, weight, *blocks), [weight.shape[1]])
    return biases, peepholes.reshape(3, -1) if peepholes.size else None


def _gru_weights(
    cell: GRUCell, from_input: Array, weight: Array, bias: Any, origin_mode: bool
) -> Weights:
    hidden = len(weight)
    # Whatever its declared shape, the array is the two gates' matrix and then the candidate's.
    matrices = np.split(weight.ravel(), [2 * hidden * hidden])
    from_state = np.concatenate([each.reshape(hidden, -1).T for each in matrices])
    biases = _vector("bias", bias, weight, 3)
    if not origin_mode:  # Paddle's update gate u weighs the candidate, so z = 1 - u
        if cell.gate_activation not in (SIGMOID, _IDENTITY):
            raise UnsupportedError(
                f"a GRU whose gates are {cell.gate_activation.kind} needs origin_mode=True; "
                "one minus that activation is no activation of the library"
            )
        for array in (from_input, from_state, biases):
            array[:hidden] *= -1
        biases[:hidden] += cell.gate_activation == _IDENTITY
    return Weights(from_input, from_state, biases, np.zeros_like(biases))
