"""A .keras file: a zip of the model's configuration, as JSON, and its weights, as HDF5."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from rnnops.arrays import Array
from rnnops.errors import Error, FormatError, import_extra
from rnnops.formats.keras.layers import RECURRENT, Description, class_of, read_layer
from rnnops.formats.reading import blaming, first_line
from rnnops.rnn import RNN

WEIGHTS = "model.weights.h5"


def read_archive(archive: ZipFile) -> dict[str, RNN]:
    """The recurrent layers of a Sequential or functional model, and of the models inside it."""
    h5py = import_extra("h5py", "keras")
    layers = {}
    try:
        version = str(json.loads(archive.read("metadata.json"))["keras_version"])
        if not version.startswith("3."):
            raise FormatError(f"Keras {version} saved it; load and save it again with Keras 3")
        model, size = json.loads(archive.read("config.json")), archive.getinfo(WEIGHTS).file_size
        with archive.open(WEIGHTS) as stored, h5py.File(stored, "r") as file:
            for name, group, layer in _recurrent_layers(model, "", ""):
                two_way = class_of(layer) == "Bidirectional"
                sides = ("/forward_layer", "/backward_layer") if two_way else ("",)
                with blaming(f"layer {name!r}"):
                    arrays = [_arrays(file, f"{group}{side}/cell/vars", size) for side in sides]
                    layers[name] = read_layer(layer, arrays)
    except Error:
        raise
    except Exception as error:  # zip, JSON and HDF5 each have many ways to say so
        raise FormatError(f"it is a damaged Keras file ({first_line(error)})") from None
    if not layers:
        raise FormatError(
            "no LSTM, GRU or SimpleRNN layer was found. For one inside a class of your own, "
            "load the model in Keras and pass the layer to rnnops.from_keras"
        )
    return layers


def _recurrent_layers(
    model: Description, name: str, group: str
) -> Iterator[tuple[str, str, Description]]:
    """Each one's name, its group in the HDF5 file and its description."""
    seen: Counter[str] = Counter()
    is_model = class_of(model) in ("Sequential", "Functional")
    for layer in model["config"]["layers"] if is_model else ():
        stem = _snake_case(layer["class_name"])  # groups are named by class, not by layer
        own_group = f"{group}layers/{stem}" + (f"_{seen[stem]}" if seen[stem] else "")
        own_name = f"{name}{layer['config'].get('name')}"
        seen[stem] += 1
        if class_of(layer) in RECURRENT:
            yield own_name, own_group, layer
        else:
            yield from _recurrent_layers(layer, f"{own_name}/", f"{own_group}/")


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _arrays(file: Any, path: str, file_size: int) -> list[Array]:
    group = file
    for step in path.split("/"):
        group = _member(group, step)
    datasets = [_member(group, str(index)) for index in range(len(group))]
    if any(each.external or each.is_virtual for each in datasets):
        raise FormatError("its weights are kept outside the file")
    if sum(each.nbytes for each in datasets) > file_size:
        raise FormatError("its weights claim more bytes than the file has")
    return [_values(each) for each in datasets]


def _member(group: Any, name: str) -> Any:
    if type(group.get(name, getlink=True)).__name__ != "HardLink":
        raise FormatError(f"the file does not hold its weights ({group.name}/{name})")
    return group[name]


def _values(dataset: Any) -> Array:
    array: Array = dataset[...]
    if dataset.attrs.get("dtype") == "bfloat16":  # HDF5 has no such type, so it is stored as bytes
        array = array.view(import_extra("ml_dtypes", "keras").bfloat16)
    return array
