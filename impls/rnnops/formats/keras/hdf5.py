"""An .h5 file, as Keras 2 saves a model and Keras 3 still can: weights are listed by layer."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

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
    stacks_of,
)
from rnnops.formats.keras.store import Store, damage_named
from rnnops.formats.reading import UnreadableLayerError

HDF5 = b"\x89HDF"  # the first bytes of one


class _Inner(NamedTuple):
    """A layer of the model, at any depth."""

    name: str
    layer: Description
    use: Use
    is_trainable: bool

    @property
    def cells(self) -> list[list[Description]]:
        """By direction."""
        return [cells_of(side)[0] for side in sides_of(self.layer)]


def read_hdf5(path: Path, size: int) -> Layers:
    h5py = import_extra("h5py", "keras")
    with damage_named(), h5py.File(path, "r") as file:
        if "model_config" not in file.attrs:
            raise FormatError(_why_no_model(file))
        version = _text(file.attrs.get("keras_version", "1"))
        if version.startswith(("0", "1")):
            raise FormatError("Keras 1 saved it; only the files of Keras 2 and 3 are read")
        model = parse_model(_text(file.attrs["model_config"]))
        store, layers = Store(file, size), Layers("Keras")
        for layer, use in uses_in(model):
            _read_outermost(layer, use, store, version, layers)
    return layers.require_some(NONE_FOUND)


def _why_no_model(file: Any) -> str:
    if not {"layer_names", "layer_names0", "layers", "vars"} & {*file.attrs, *file}:
        return "it is an HDF5 file, but no Keras model"
    return (
        "it holds only the weights of a Keras model, and not its activations. Build the model, "
        'call model.load_weights(path), and save all of it: model.save("model.h5")'
    )


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _read_outermost(top: Description, use: Use, store: Store, version: str, layers: Layers) -> None:
    """Such a layer has one list of weights, for itself and for all that is inside it."""
    name = top["config"]["name"]
    group = f"model_weights/{name}/"
    inside = list(_layers_in(top, name, use, True))
    recurrent = [each for each in inside if class_of(each.layer) in RECURRENT]
    stored = _stored_cells(_weight_names(store, group))
    places = _places(recurrent, stored)
    for number, inner in enumerate(recurrent):
        with layers.reading(inner.name):
            stacks_of(inner.layer, version)  # a foreign cell is the better reason to give
            require_no_constants(inner.layer)
            if places is None:
                raise UnreadableLayerError(f"the file does not tell which weights of {name} it has")
            own = iter(places[number])
            arrays = [
                [store.datasets([f"{group}{each}/" for each in next(own)]) for _ in side]
                for side in inner.cells
            ]
            layers[inner.name] = read_layer(inner.layer, arrays, version)
            layers.uses[inner.name] = inner.use
    others = [each for each in inside if re.search("LSTM|GRU|RNN", each.layer["class_name"])]
    others = [each for each in others if class_of(each.layer) not in RECURRENT]
    if not others and len(stored) > sum(len(side) for each in recurrent for side in each.cells):
        others = inside[:1]
    layers.unread |= {each.name: not_keras_own(each.layer) for each in others}


def _layers_in(layer: Description, name: str, use: Use, is_trainable: bool) -> Iterator[_Inner]:
    is_trainable = is_trainable and layer["config"].get("trainable", True)
    yield _Inner(name, layer, use, is_trainable)
    children = uses_in(layer) if class_of(layer) in MODELS else []
    if class_of(layer) == "TimeDistributed":
        children = [(layer["config"]["layer"], Use())]
    for child, own in children:
        yield from _layers_in(child, f"{name}/{child['config']['name']}", own, is_trainable)


def _weight_names(store: Store, group: str) -> list[str]:
    """A long list is stored in numbered parts."""
    attributes = store.attributes(group) if store.has(group) else {}
    parts = sorted((len(key), key) for key in attributes if key.startswith("weight_names"))
    return [_text(name) for _, key in parts for name in attributes[key]]


def _stored_cells(names: Sequence[str]) -> list[Sequence[str]]:
    """Of each cell, the names of its kernel, its recurrent kernel and any bias."""
    cells = []
    for place, name in enumerate(names):
        if found := re.fullmatch(r"(.*)recurrent_kernel[^/]*", name):
            has_bias = any(each.startswith(f"{found[1]}bias") for each in names[place + 1 :][:1])
            cells.append(names[place - 1 : place + 1 + has_bias])
    return cells


def _places(
    recurrent: Sequence[_Inner], stored: Sequence[Sequence[str]]
) -> list[list[Sequence[str]]] | None:
    """The cells of each layer. Their names may mislead, and frozen weights are stored last."""
    counts = [sum(map(len, each.cells)) for each in recurrent]
    named = [
        [cell for cell in stored if each.layer["config"]["name"] in cell[1].split("/")]
        for each in recurrent
    ]
    claimed = {cell[1] for cells in named for cell in cells}
    if list(map(len, named)) != counts or len(claimed) != sum(counts):
        if len(stored) != sum(counts) or len({each.is_trainable for each in recurrent}) > 1:
            return None
        remaining = iter(stored)
        named = [list(islice(remaining, count)) for count in counts]
    for each in recurrent:
        if any(len({c["config"].get("trainable") for c in side}) > 1 for side in each.cells):
            return None
    return [sorted(cells, key=lambda cell: "/backward_" in f"/{cell[1]}") for cells in named]
