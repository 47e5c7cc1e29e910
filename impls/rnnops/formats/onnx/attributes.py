"""Cells to and from the attributes of ONNX's recurrent nodes."""

from collections.abc import Mapping
from typing import Any

from rnnops.cells import CLASSIC, Activation, Cell, GRUCell, LSTMCell
from rnnops.errors import FormatError
from rnnops.formats.reading import UnreadableLayerError
from rnnops.rnn import RNN

OPERATORS = {"vanilla": "RNN", "lstm": "LSTM", "gru": "GRU"}

# Each kind with ONNX's name for it, and how many of (alpha, beta) it takes from the node's lists.
ACTIVATIONS = {
    "sigmoid": ("Sigmoid", 0),
    "tanh": ("Tanh", 0),
    "relu": ("Relu", 0),
    "affine": ("Affine", 2),
    "leaky_relu": ("LeakyRelu", 1),
    "thresholded_relu": ("ThresholdedRelu", 1),
    "scaled_tanh": ("ScaledTanh", 2),
    "hard_sigmoid": ("HardSigmoid", 2),
    "elu": ("Elu", 1),
    "softsign": ("Softsign", 0),
    "softplus": ("Softplus", 0),
}

# A parameter that a node leaves out is that of ONNX's operator of the same name. ONNX has dropped
# Affine and ScaledTanh, so nothing defines these parameters, and ONNX Runtime makes them 0.
_WITHOUT_DEFAULT = {"affine": 1, "scaled_tanh": 2}  # how many of (alpha, beta)

ATTRIBUTE_TYPES = {
    "activation_alpha": "FLOATS",
    "activation_beta": "FLOATS",
    "activations": "STRINGS",
    "clip": "FLOAT",
    "direction": "STRING",
    "hidden_size": "INT",
    "input_forget": "INT",
    "layout": "INT",  # of the inputs, states and outputs, so nothing to the weights
    "linear_before_reset": "INT",
    "output_sequence": "INT",  # before opset 7
}


def write_attributes(rnn: RNN) -> dict[str, Any]:
    """The attributes of each of the RNN's nodes. Those at their defaults are left out."""
    cell = rnn.cell
    activations = [each for one in rnn.cells for each in one.activations]
    usual = all(one.activations == type(one)().activations for one in rnn.cells)
    optional = {
        "activations": None if usual else [ACTIVATIONS[each.kind][0] for each in activations],
        "activation_alpha": [each.alpha for each in activations if ACTIVATIONS[each.kind][1] > 0],
        "activation_beta": [each.beta for each in activations if ACTIVATIONS[each.kind][1] > 1],
        "clip": float(getattr(cell, "clip", None) or 0),
        "input_forget": int(isinstance(cell, LSTMCell) and cell.coupled),
        "linear_before_reset": int(isinstance(cell, GRUCell) and cell.reset_after),
    }
    given = {name: value for name, value in optional.items() if value}
    return {"hidden_size": rnn.hidden_size, "direction": rnn.direction, **given}


def read_cells(operator: str, attributes: Mapping[str, Any], directions: int) -> list[Cell]:
    """Each direction's cell."""
    kind: Any = CLASSIC[next(name for name, each in OPERATORS.items() if each == operator)]
    options: dict[str, Any] = {"clip": attributes.get("clip")}
    if kind is LSTMCell:
        options["coupled"] = bool(attributes.get("input_forget"))
    if kind is GRUCell:
        options["reset_after"] = bool(attributes.get("linear_before_reset"))
    activations = _read_activations(attributes)
    if not activations:
        return [kind(**options)] * directions
    names = kind.activation_options()
    # The schema's own default for RNN lists two activations, whatever the direction.
    if len(activations) != len(names) * directions and (operator, len(activations)) != ("RNN", 2):
        raise FormatError(
            f"it lists {len(activations)} activations; expected {len(names) * directions}"
        )
    remaining = iter(activations)
    return [kind(**options, **{name: next(remaining) for name in names}) for _ in range(directions)]


def _read_activations(attributes: Mapping[str, Any]) -> list[Activation]:
    by_name = {name.lower(): (kind, count) for kind, (name, count) in ACTIVATIONS.items()}
    lists = [iter(attributes.get(name, ())) for name in ("activation_alpha", "activation_beta")]
    activations = []
    for name in attributes.get("activations", ()):
        if name.lower() not in by_name:
            known = ", ".join(each for each, _ in ACTIVATIONS.values())
            raise FormatError(f"it has the activation {name!r}; expected one of {known}")
        kind, count = by_name[name.lower()]
        parameters = [next(each, None) for each in lists[:count]]
        if None in parameters[: _WITHOUT_DEFAULT.get(kind, 0)]:
            missing = "alpha" if parameters[0] is None else "beta"
            raise UnreadableLayerError(
                f"its {name} activation has no activation_{missing}, for which ONNX has no "
                "default and ONNX Runtime takes 0. Give it in the node"
            )
        activations.append(Activation(kind, *parameters))
    return activations
