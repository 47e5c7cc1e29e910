"""A .keras file: a zip of the model's configuration, as JSON, and its weights, as HDF5."""

import json
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

import numpy as np

from rnnops.errors import Error, FormatError, import_extra
from rnnops.formats.found import Layers
from rnnops.formats.keras.layers import (
    RECURRENT,
    Description,
    cells_of,
    class_of,
    read_layer,
    sides_of,
)
from rnnops.formats.keras.store import Store, groups_in
from rnnops.formats.reading import UnreadableLayerError, first_line

WEIGHTS = "model.weights.h5"
_PASS_LIVE = "For a layer of Keras's own in it, load the model and call rnnops.from_keras"


def read_archive(archive: ZipFile) -> Layers:
    """The recurrent layers of a model, and of the models and wrappers inside it."""
    h5py = import_extra("h5py", "keras")
    try:
        version = str(json.loads(archive.read("metadata.json"))["keras_version"])
        if not version.startswith("3."):
            raise FormatError(f"Keras {version} saved it; load and save it again with Keras 3")
        model, size = json.loads(archive.read("config.json")), archive.getinfo(WEIGHTS).file_size
        with archive.open(WEIGHTS) as stored, h5py.File(stored, "r") as file:
            layers = _read_model(model, Store(file, size))
    except Error:
        raise
    except Exception as error:  # zip, JSON and HDF5 each have many ways to say so
        raise FormatError(f"it is a damaged Keras file ({first_line(error)})") from None
    return layers.require_some("no LSTM, GRU or SimpleRNN layer was found")


def _read_model(model: Description, store: Store) -> Layers:
    layers = Layers()
    described: dict[str, tuple[str, Description]] = {}  # by group
    read: list[Any] = []
    for name, group, layer in _all_layers(model, "", "", store):
        described[group] = name, layer
        # A layer that two models share is stored with the first.
        if class_of(layer) in RECURRENT and (store.has(group) or layer["config"] not in read):
            read.append(layer["config"])
            name = name or layer["config"]["name"]
            with layers.reading(name):
                _require_no_constants(layer)
                arrays = [list(map(store.arrays, each)) for each in _cell_groups(layer, group)]
                layers[name] = read_layer(layer, arrays)
    # The configuration may say nothing of what is inside a class, but the weights are all there.
    for cell in store.cells():
        group = max((each for each in described if cell.startswith(each)), key=len)
        name, layer = described[group]
        if class_of(layer) not in RECURRENT:
            inner = cell.removeprefix(group).removesuffix("/").removesuffix("cell").rstrip("/")
            layers.unread["/".join(filter(None, (name, inner)))] = (
                f"its cell belongs to the class {layer['class_name']}, which is none of "
                f"Keras's own {', '.join(RECURRENT)}. {_PASS_LIVE}"
            )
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
    if kind in ("Sequential", "Functional"):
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


def _require_no_constants(layer: Description) -> None:
    """A functional model may call the layer with a fixed `initial_state` or `mask`."""
    for call in layer.get("inbound_nodes", ()):
        given = dict(
            call["kwargs"], **dict(zip(("initial_state", "mask"), call["args"][1:], strict=False))
        )
        for option, harmless in (("initial_state", 0), ("mask", 1)):
            if any(np.any(each != harmless) for each in _constants(given.get(option))):
                raise UnreadableLayerError(
                    f"the model calls it with a fixed {option}. Load the model, pass the layer "
                    "to rnnops.from_keras, and give the state or lengths in each call"
                )


def _constants(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for each in value:
            yield from _constants(each)
    elif isinstance(value, dict) and value.get("class_name") in ("__tensor__", "__numpy__"):
        yield np.array(value["config"]["value"])
    elif isinstance(value, dict) and value.get("class_name") == "__tuple__":
        yield from _constants(value["config"]["value"])
