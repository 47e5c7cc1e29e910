"""A .keras file: a zip of the model's configuration, as JSON, and its weights, as HDF5."""

import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from rnnops.errors import FormatError, import_extra
from rnnops.formats.found import Layers, Use
from rnnops.formats.keras.calls import require_no_constants, uses_in
from rnnops.formats.keras.layers import (
    MODELS,
    NONE_FOUND,
    RECURRENT,
    Description,
    cells_of,
    class_of,
    not_keras_own,
    parse_model,
    read_layer,
    sides_of,
)
from rnnops.formats.keras.store import Store, damage_named, groups_in

WEIGHTS = "model.weights.h5"


def read_archive(archive: ZipFile) -> Layers:
    """The recurrent layers of a model, and of the models and wrappers inside it."""
    h5py = import_extra("h5py", "keras")
    with damage_named():
        version = str(json.loads(archive.read("metadata.json"))["keras_version"])
        if not version.startswith(("2.", "3.")):
            raise FormatError(f"Keras {version} saved it; only the files of Keras 2 and 3 are read")
        model, size = parse_model(archive.read("config.json")), archive.getinfo(WEIGHTS).file_size
        with archive.open(WEIGHTS) as stored, h5py.File(stored, "r") as file:
            layers = _read_model(model, Store(file, size), version)
    return layers.require_some(NONE_FOUND)


def _read_model(model: Description, store: Store, version: str) -> Layers:
    layers = Layers("Keras")
    uses: dict[int, Use] = {}  # by the id of a layer's description
    described: dict[str, tuple[str, Description]] = {}  # by group
    read: list[Any] = []
    for name, group, layer in _all_layers(model, "", "", store):
        described[group] = name, layer
        if class_of(layer) in MODELS:
            uses |= {id(inner): use for inner, use in uses_in(layer)}
        # A layer that two models share is stored with the first.
        if class_of(layer) in RECURRENT and (store.has(group) or layer["config"] not in read):
            read.append(layer["config"])
            name = name or layer["config"]["name"]
            with layers.reading(name):
                require_no_constants(layer)
                arrays = [list(map(store.arrays, each)) for each in _cell_groups(layer, group)]
                layers[name] = read_layer(layer, arrays, version)
                layers.uses[name] = uses.get(id(layer), Use())
    # The configuration may say nothing of what is inside a class, but the weights are all there.
    for cell in store.cells():
        group = max((each for each in described if cell.startswith(each)), key=len)
        name, layer = described[group]
        if class_of(layer) not in RECURRENT:
            inner = cell.removeprefix(group).removesuffix("/").removesuffix("cell").rstrip("/")
            layers.unread["/".join(filter(None, (name, inner)))] = not_keras_own(layer)
    return layers


def _all_layers(
    layer: Description, name: str, group: str, store: Store
) -> Iterator[tuple[str, str, Description]]:
    """This layer and those inside it: each one's name, group of weights and description."""
    yield name, group, layer
    for inner_group, inner in _children(layer, group, store):
        inner_name = "/".join(filter(None, (name, str(inner["config"].get("name")))))
        yield from _all_layers(inner, inner_name, inner_group, store)


def _children(layer: Description, group: str, store: Store) -> Iterator[tuple[str, Description]]:
    kind, config = class_of(layer), layer["config"]
    if kind in MODELS:
        yield from zip(
            groups_in(f"{group}layers/", config["layers"]), config["layers"], strict=True
        )
    elif kind == "TimeDistributed":
        yield f"{group}layer/", config["layer"]
    elif kind not in RECURRENT and not store.has(f"{group}vars/0/"):
        # Another wrapper. One with weights of its own may make the layer's from them.
        for inner in _descriptions(config):
            if found := store.group_named(inner["config"]["name"], group):
                yield found, inner


def _descriptions(value: Any) -> Iterator[Description]:
    """The outermost layers that a part of a configuration describes."""
    if isinstance(value, dict) and "class_name" in value and "name" in _config(value):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _descriptions(each)


def _config(value: dict[str, Any]) -> dict[str, Any]:
    return config if isinstance(config := value.get("config"), dict) else {}


def _cell_groups(layer: Description, group: str) -> Iterator[list[str]]:
    """For each direction, the group of each of its cells."""
    sides = sides_of(layer)
    parts = ("forward_layer/", "backward_layer/") if len(sides) == 2 else ("",)
    for part, side in zip(parts, sides, strict=True):
        cell, (cells, is_stack) = f"{group}{part}cell/", cells_of(side)
        yield list(groups_in(f"{cell}cells/", cells)) if is_stack else [cell]
