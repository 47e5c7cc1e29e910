"""The recurrent layers among PyTorch's named tensors, found by their names and shapes."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Cell, VanillaCell
from rnnops.errors import FormatError, InputError, InputTypeError
from rnnops.formats.found import Layers
from rnnops.formats.reading import UnreadableLayerError, float_copy
from rnnops.formats.torch import MODES, parameter_name, tensor_copy
from rnnops.rnn import RNN, Direction, Weights

# For every plain RNN, or for each by its name.
Nonlinearity: TypeAlias = str | Mapping[str, str] | None
# Each name with the function that reads it, which is called only for a recurrent layer's tensors.
Tensors: TypeAlias = dict[str, Callable[[], Array]]

_PARAMETER = re.compile(
    r"(weight_ih|weight_hh|bias_ih|bias_hh|weight_hr)(?:_l([0-9]{1,6})(_reverse)?)?"
    r"(?P<altered>_orig|_raw|_g|_v|\.original[0-9]?)?$"
)
_RECURRENT = re.compile(r"rnnops_cell_(\w+)$")  # the mark of an rnnops.torch.Recurrent
_QUANTISED = re.compile(r"_all_weight_values|_packed_weight_ih")
# What cells that people write themselves call the matrix that multiplies the state.
_OTHER_CELL = re.compile(
    r"(?<![^._/])(?:weight_hh|w_?hh|h2h|recurrent_kernel|recurrent_weights?)"
    r"(?:_l?[0-9]+)?(?:[._]weight)?$",
    re.IGNORECASE,
)
_PLAIN = {"tanh": MODES["RNN_TANH"], "relu": MODES["RNN_RELU"]}
_GATED = {4: MODES["LSTM"], 3: MODES["GRU"]}

Place: TypeAlias = tuple[int, int]  # layer and direction


@dataclass
class _Module:
    """The tensors of one recurrent layer."""

    start: str  # of all their names, with its separator
    places: dict[Place, dict[str, str]]  # field of `Weights` -> name
    refusal: str = ""

    def names(self) -> set[str]:
        return {name for fields in self.places.values() for name in fields.values()}


def from_state_dict(state: Mapping[str, Any], nonlinearity: Nonlinearity = None) -> Layers:
    """A copy of each RNN, LSTM and GRU module or cell, under its prefix, however deeply nested.

    The tensors of a plain RNN do not say whether it is "tanh" or "relu": `nonlinearity` must.
    Layers that cannot be read are named in a warning, and in the result's `unread`.
    """
    if not isinstance(state, Mapping):
        raise InputTypeError(
            f"state is a {type(state).__name__}; expected a state dict, such as model.state_dict()"
        )
    layers = find_layers(tensors_of(state), nonlinearity)
    layers.warn_of_unread("state")
    return layers


def tensors_of(state: Any) -> Tensors:
    """The tensors in nested containers, by dotted name."""
    leaves = dict(_leaves(state))
    in_lists = any(isinstance(each, list | tuple) for each in leaves.values())  # as JSON has them

    def is_tensor(name: str, value: Any) -> bool:
        if _PARAMETER.search(name) or _QUANTISED.search(name):
            return True
        if isinstance(value, float | np.generic):
            return in_lists and name[-1:].isdigit()
        return hasattr(value, "shape")

    return {
        name: partial(_array, name, each) for name, each in leaves.items() if is_tensor(name, each)
    }


def find_layers(tensors: Tensors, nonlinearity: Nonlinearity) -> Layers:
    require_nonlinearity(nonlinearity)
    layers = Layers()
    modules = _modules(tensors)
    for prefix, module in modules.items():
        if isinstance(chosen := nonlinearity, Mapping):
            chosen = chosen.get(prefix, chosen.get(prefix or VanillaCell.name))
        with layers.reading(prefix):
            _require_standard(module, tensors, modules.values())
            rnn = _assemble(module.places, tensors, chosen)
            layers[prefix or ("" if rnn.cell.name in modules else rnn.cell.name)] = rnn
    return layers.require_some(
        "no recurrent layer was found: no tensor's name ends in weight_ih_l0 or weight_ih"
    )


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
        elif id(value) not in seen and not _is_optimiser(value):
            seen.add(id(value))
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            waiting += [(f"{name}.{key}".lstrip("."), each) for key, each in items][::-1]


def _is_optimiser(container: Any) -> bool:
    return isinstance(container, Mapping) and container.keys() == {"state", "param_groups"}


def _array(name: str, value: Any) -> Array:
    return tensor_copy(name, value) if hasattr(value, "detach") else float_copy(name, value)


def _modules(names: Iterable[str]) -> dict[str, _Module]:
    """The recurrent layers by prefix, whether or not they can be read."""
    modules: dict[str, _Module] = {}
    altered = []

    def owner(found: re.Match[str]) -> _Module:
        start = found.string[: found.start()].removesuffix("parametrizations.")
        return modules.setdefault(start.rstrip("./_"), _Module(start, {}))

    for name in names:
        if found := _RECURRENT.search(name):
            owner(found).refusal = (
                f"it is an rnnops.torch.Recurrent ({found[1]}), whose tensors do not give its "
                "equations. Build the layer, load the state dict and pass it to rnnops.from_torch"
            )
        elif found := _QUANTISED.search(name):
            owner(found).refusal = f"{name} belongs to a quantised layer; load the float model"
        elif (found := _PARAMETER.search(name)) and found["altered"]:
            altered.append((owner(found), name))
        elif found:
            stem, layer, reverse = found.groups()[:3]
            fields = owner(found).places.setdefault((int(layer or 0), int(bool(reverse))), {})
            field = "projection" if stem == "weight_hr" else stem
            if fields.setdefault(field, name) != name:
                raise FormatError(f"{fields[field]} and {name} name the same weights")
        elif found := _OTHER_CELL.search(name):
            owner(found).refusal = f"{name} looks like part of a cell that is none of torch.nn's"
    for module, name in altered:
        # A wrapper that drops weights may keep the whole ones, and its `module` the last draw.
        for each in (module, modules.get(f"{module.start}module", module)):
            each.refusal = _why_altered(name)
    return modules


def _why_altered(name: str) -> str:
    if name.endswith("_raw"):
        return (
            f"{name} holds weights that code of the model's own changes before use, and a copy "
            "without _raw may be dropped out. If they are used as they are in evaluation, "
            "put them under the layer's own names and call rnnops.from_state_dict"
        )
    return (
        f"{name} is pruned or reparametrised, so the weights in use are not stored. "
        "Build the module, load the state dict and pass the module to rnnops.from_torch"
    )


def _require_standard(module: _Module, names: Iterable[str], modules: Iterable[_Module]) -> None:
    """One more tensor, such as a single bias or a normalisation's gain, means other equations."""
    if module.refusal:
        raise UnreadableLayerError(module.refusal)
    # Every name starts with no prefix, those of the other layers too.
    others = () if module.start else tuple(m.start for m in modules if m.start.endswith((".", "/")))
    own = module.names()
    extra = [n for n in names if n.startswith(module.start) and not n.startswith(others)]
    if extra := [name for name in extra if name not in own]:
        listed = ", ".join(extra[:4]) + (", ..." if extra[4:] else "")
        raise UnreadableLayerError(
            f"it also has {listed}, unlike torch.nn's layers, so its equations are not known. "
            "If these take no part in it, leave them out and call rnnops.from_state_dict"
        )


def _assemble(
    places: dict[Place, dict[str, str]], tensors: Tensors, nonlinearity: str | None
) -> RNN:
    layers, directions = (1 + max(each) for each in zip(*places, strict=True))

    def weights(layer: int, direction: int) -> Weights:
        names = places.get((layer, direction), {})
        for field in ("weight_ih", "weight_hh"):
            if field not in names:
                raise FormatError(f"it lacks {parameter_name(field, layer, direction)}")
        return Weights(**{field: tensors[name]() for field, name in names.items()})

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
        raise UnreadableLayerError(f"weight_hh has shape {shape}, which no RNN, GRU or LSTM has")
    if nonlinearity is None:
        raise FormatError(
            "it is a plain RNN, and its tensors do not say whether it uses tanh or ReLU. "
            'Give nonlinearity="tanh" or "relu" (on the command line, --nonlinearity)'
        )
    return _PLAIN[nonlinearity]
