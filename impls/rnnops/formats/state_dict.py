"""The recurrent layers among PyTorch's named tensors, found by their names and shapes."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from rnnops.cells import Cell, VanillaCell
from rnnops.errors import FormatError, InputError, InputTypeError
from rnnops.formats.found import Layers, Use
from rnnops.formats.packed import WAYS, Ways, unpacked
from rnnops.formats.reading import UnreadableLayerError
from rnnops.formats.tensors import (
    OTHER_CELL,
    PARAMETER,
    RECURRENT_MARK,
    Opener,
    Tensors,
    leaves_of,
    tensors_among,
)
from rnnops.formats.torch import MODES, parameter_name
from rnnops.rnn import RNN, Direction, Weights

# For every plain RNN, or for each by its name.
Nonlinearity: TypeAlias = str | Mapping[str, str] | None

# What goes with an `h2h`, if that is a cell's: `i2h`, `x2h`, `in_to_h`, `w_ih` and the like.
_INPUT_MATRIX = re.compile(r"(?!h2h)[a-z]+(?:2|_to_)[hg]|w(?:eight)?_?[ix]h", re.IGNORECASE)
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


def from_state_dict(
    state: Mapping[str, Any], nonlinearity: Nonlinearity = None, *, direction: Ways = None
) -> Layers:
    """A copy of each RNN, LSTM and GRU module or cell, under its prefix, however deeply nested.

    The tensors of a plain RNN do not say whether it is "tanh" or "relu": `nonlinearity` must.
    Those of a quantised layer may not say whether it is "bidirectional": `direction` then must.
    Layers that cannot be read are named in a warning, and in the result's `unread`.
    """
    if not isinstance(state, Mapping):
        raise InputTypeError(
            f"state is a {type(state).__name__}; expected a state dict, such as model.state_dict()"
        )
    require_choices(nonlinearity, direction)
    layers = find_layers(tensors_of(state, direction), nonlinearity)
    layers.warn_of_unread("state")
    return layers


def tensors_of(state: Any, direction: Ways, opened: Opener = lambda value: value) -> Tensors:
    """The tensors in nested containers, by dotted name."""
    return tensors_among(unpacked(leaves_of(state, opened), direction, opened))


def find_layers(tensors: Tensors, nonlinearity: Nonlinearity) -> Layers:
    layers = Layers("PyTorch")
    modules = _modules(tensors)
    for prefix, module in modules.items():
        if isinstance(chosen := nonlinearity, Mapping):
            chosen = chosen.get(prefix, chosen.get(prefix or VanillaCell.name))
        with layers.reading(prefix):
            _require_standard(module, tensors, modules.values())
            rnn = _assemble(module.places, tensors, chosen)
            name = prefix or ("" if rnn.cell.name in modules else rnn.cell.name)
            first = module.places[0, 0]["weight_hh"]
            layers[name] = rnn
            # Only a cell's names have no layer's number, and a cell takes one step in a call.
            layers.uses[name] = Use(int(first.endswith("_hh")), is_int8=tensors[first].is_int8)
    return layers.require_some(
        "no recurrent layer was found: no tensor's name ends in weight_ih_l0 or weight_ih"
    )


def require_choices(nonlinearity: Nonlinearity, direction: Ways) -> None:
    choices = [("nonlinearity", nonlinearity, tuple(_PLAIN)), ("direction", direction, WAYS)]
    for option, given, known in choices:
        for each in given.values() if isinstance(given, Mapping) else [given]:
            if each not in (None, *known):
                raise InputError(f"{option} is {each!r}; expected {' or '.join(known)}")


def _modules(names: Collection[str]) -> dict[str, _Module]:
    """The recurrent layers by prefix, whether or not they can be read."""
    modules: dict[str, _Module] = {}
    altered, others = [], []

    def owner(found: re.Match[str]) -> _Module:
        start = found.string[: found.start()].removesuffix("parametrizations.")
        return modules.setdefault(start.rstrip("./_"), _Module(start, {}))

    for name in names:
        if found := RECURRENT_MARK.search(name):
            owner(found).refusal = (
                f"it is an rnnops.torch.Recurrent ({found[1]}), whose tensors do not give its "
                "equations. Build the layer, load the state dict and pass it to rnnops.from_torch"
            )
        elif (found := PARAMETER.search(name)) and found["altered"]:
            altered.append((owner(found), name))
        elif found:
            stem, layer, reverse = found.groups()[:3]
            fields = owner(found).places.setdefault((int(layer or 0), int(bool(reverse))), {})
            field = "projection" if stem == "weight_hr" else stem
            if fields.setdefault(field, name) != name:
                raise FormatError(f"{fields[field]} and {name} name the same weights")
        elif found := OTHER_CELL.search(name):
            others.append(found)
    has_layers = bool(modules)
    for found in others:
        if not (found["ordinary"] and has_layers) or _has_input_matrix(found, names):
            owner(
                found
            ).refusal = f"{found.string} looks like part of a cell that is none of torch.nn's"
    for module, name in altered:
        # A wrapper that drops weights may keep the whole ones, and its `module` the last draw.
        for each in (module, modules.get(f"{module.start}module", module)):
            each.refusal = _why_altered(name)
    return modules


def _has_input_matrix(h2h: re.Match[str], names: Iterable[str]) -> bool:
    """Without one it is taken for an ordinary Linear, from one hidden layer to the next."""
    start = h2h.string[: h2h.start()]
    return any(name.startswith(start) and _INPUT_MATRIX.match(name, len(start)) for name in names)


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


def _require_standard(module: _Module, tensors: Tensors, modules: Iterable[_Module]) -> None:
    """One more tensor, such as a single bias or a normalisation's gain, means other equations."""
    if module.refusal:
        raise UnreadableLayerError(module.refusal)
    # Every name starts with no prefix, those of the other layers and of step counters too.
    names = [name for name, each in tensors.items() if module.start or each.shape != ()]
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
        return Weights(**{field: tensors[name].read() for field, name in names.items()})

    stack = tuple(
        tuple(weights(layer, direction) for direction in range(directions))
        for layer in range(layers)
    )
    direction: Direction = "bidirectional" if directions == 2 else "forward"
    nonlinearity = tensors[places[0, 0]["weight_hh"]].nonlinearity or nonlinearity
    return RNN(_cell(stack[0][0], nonlinearity), stack, direction=direction)


def _cell(first: Weights, nonlinearity: str | None) -> Cell:
    if first.projection is not None:
        return MODES["LSTM"]
    shape: tuple[int, ...] = () if first.weight_hh is None else first.weight_hh.shape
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
