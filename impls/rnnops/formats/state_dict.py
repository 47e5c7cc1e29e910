"""The recurrent layers among PyTorch's named tensors, found by their names and shapes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from rnnops.arrays import Array
from rnnops.errors import FormatError, InputError, InputTypeError
from rnnops.formats.reading import blaming, float_copy
from rnnops.formats.torch import MODES, parameter_name, tensor_copy
from rnnops.options import Cell, VanillaCell
from rnnops.rnn import RNN, Direction, Weights

# For every plain RNN, or for each by its name.
Nonlinearity: TypeAlias = str | Mapping[str, str] | None

_PARAMETER = re.compile(
    r"(weight_ih|weight_hh|bias_ih|bias_hh|weight_hr)(?:_l([0-9]{1,6})(_reverse)?)?"
    r"(?P<altered>_orig|_raw|_g|_v|\.original[0-9]?)?$"
)
_QUANTISED = "_all_weight_values", "_packed_weight_ih"
_PLAIN = {"tanh": MODES["RNN_TANH"], "relu": MODES["RNN_RELU"]}
_GATED = {4: MODES["LSTM"], 3: MODES["GRU"]}

Place: TypeAlias = tuple[int, int]  # layer and direction


def from_state_dict(state: Mapping[str, Any], nonlinearity: Nonlinearity = None) -> dict[str, RNN]:
    """A copy of each RNN, LSTM and GRU module or cell, under its prefix, however deeply nested.

    The tensors of a plain RNN do not say whether it is "tanh" or "relu": `nonlinearity` must.
    """
    if not isinstance(state, Mapping):
        raise InputTypeError(
            f"state is a {type(state).__name__}; expected a state dict, such as model.state_dict()"
        )
    leaves = dict(_leaves(state))
    return find_layers(leaves, lambda name: _array(name, leaves[name]), nonlinearity)


def find_layers(
    names: Iterable[str], read: Callable[[str], Array], nonlinearity: Nonlinearity
) -> dict[str, RNN]:
    """`read` is asked only for the tensors of recurrent layers."""
    require_nonlinearity(nonlinearity)
    layers = {}
    groups = _group(names)
    for prefix, places in groups.items():
        if isinstance(chosen := nonlinearity, Mapping):
            chosen = chosen.get(prefix, chosen.get(prefix or VanillaCell.name))
        with blaming(f"layer {prefix!r}" if prefix else "its layer"):
            rnn = _assemble(places, read, chosen)
        layers[prefix or ("" if rnn.cell.name in groups else rnn.cell.name)] = rnn
    if not layers:
        raise FormatError(
            "no recurrent layer was found: no tensor's name ends in weight_ih_l0 or weight_ih"
        )
    return layers


def require_nonlinearity(nonlinearity: Nonlinearity) -> None:
    for each in nonlinearity.values() if isinstance(nonlinearity, Mapping) else [nonlinearity]:
        if each not in (None, *_PLAIN):
            raise InputError(f"nonlinearity is {each!r}; expected tanh or relu")


def _leaves(state: Any) -> Iterator[tuple[str, Any]]:
    """What is in the nested containers, by dotted name. A pickle's containers can form loops."""
    waiting, seen = [("", state)], set()
    while waiting:
        name, value = waiting.pop()
        # Under a parameter's name, a list is its values, and a dict is an optimiser's state.
        if not isinstance(value, Mapping if _PARAMETER.search(name) else (Mapping, list, tuple)):
            yield name, value
        elif id(value) not in seen:
            seen.add(id(value))
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            waiting += [(f"{name}.{key}".lstrip("."), each) for key, each in items][::-1]


def _array(name: str, value: Any) -> Array:
    return tensor_copy(name, value) if hasattr(value, "detach") else float_copy(name, value)


def _group(names: Iterable[str]) -> dict[str, dict[Place, dict[str, str]]]:
    """prefix -> place -> field of `Weights` -> the tensor's name"""
    groups: dict[str, dict[Place, dict[str, str]]] = {}
    altered = []
    for name in names:
        if any(mark in name for mark in _QUANTISED):
            raise FormatError(f"{name} belongs to a quantised layer; load the float model")
        if not (found := _PARAMETER.search(name)):
            continue
        if found["altered"]:
            altered.append((name, name[: found.start("altered")]))
            continue
        stem, layer, reverse = found.groups()[:3]
        places = groups.setdefault(name[: found.start()].rstrip("./_"), {})
        fields = places.setdefault((int(layer or 0), int(bool(reverse))), {})
        field = "projection" if stem == "weight_hr" else stem
        if fields.setdefault(field, name) != name:
            raise FormatError(f"{fields[field]} and {name} name the same weights")
    present = {name for each in groups.values() for at in each.values() for name in at.values()}
    for name, plain in altered:
        if plain not in present:
            raise FormatError(
                f"{name} is pruned or reparametrised, so the weights in use are not stored. "
                "Build the module, run it once and pass it to rnnops.from_torch"
            )
    return groups


def _assemble(
    places: dict[Place, dict[str, str]], read: Callable[[str], Array], nonlinearity: str | None
) -> RNN:
    layers, directions = (1 + max(each) for each in zip(*places, strict=True))

    def weights(layer: int, direction: int) -> Weights:
        names = places.get((layer, direction), {})
        for field in ("weight_ih", "weight_hh"):
            if field not in names:
                raise FormatError(f"it lacks {parameter_name(field, layer, direction)}")
        return Weights(**{field: read(name) for field, name in names.items()})

    stack = tuple(
        tuple(weights(layer, direction) for direction in range(directions))
        for layer in range(layers)
    )
    direction: Direction = "bidirectional" if directions == 2 else "forward"
    return RNN(_cell(stack[0][0], nonlinearity), stack, direction=direction)


def _cell(first: Weights, nonlinearity: str | None) -> Cell:
    if first.projection is not None:
        return MODES["LSTM"]
    shape = first.weight_hh.shape
    gates = shape[0] / shape[1] if len(shape) == 2 and shape[1] else 0
    if gates in _GATED:
        return _GATED[int(gates)]
    if gates != 1:
        raise FormatError(f"weight_hh has shape {shape}, which no RNN, GRU or LSTM has")
    if nonlinearity is None:
        raise FormatError(
            "it is a plain RNN, and its tensors do not say whether it uses tanh or ReLU. "
            'Give nonlinearity="tanh" or "relu" (on the command line, --nonlinearity)'
        )
    return _PLAIN[nonlinearity]
