"""`load`: the recurrent layers in a model file, whose first bytes say what kind it is."""

import os
from pathlib import Path

from rnnops.errors import FormatError
from rnnops.formats import unread
from rnnops.formats.checkpoint import PICKLE, is_safetensors, read_tensors
from rnnops.formats.found import Layers
from rnnops.formats.keras import archive as keras
from rnnops.formats.keras.hdf5 import HDF5, read_hdf5
from rnnops.formats.onnx.reader import read_layers
from rnnops.formats.packed import Ways
from rnnops.formats.reading import ZIP, OtherFormatError, PathLike, inspect, open_zip, reading
from rnnops.formats.shards import read_index, shards_with
from rnnops.formats.state_dict import Nonlinearity, require_choices

DARKNET_SUFFIXES = (".cfg", ".weights", ".backup")


def load(path: PathLike, *, nonlinearity: Nonlinearity = None, direction: Ways = None) -> Layers:
    """Every recurrent layer of an ONNX, PyTorch, safetensors or Keras file, by name.

    Those that cannot be read are named in a warning, and in the result's `unread`.
    `nonlinearity` is "tanh" or "relu", or one of them by layer name. It is needed for a plain RNN
    in a state dict, which does not record it. Likewise `direction`, "forward" or
    "bidirectional", is needed for a quantised PyTorch layer whose shapes fit both.
    """
    layers = read_file(path, nonlinearity, direction)
    layers.warn_of_unread(os.fspath(path))
    return layers


def read_file(path: PathLike, nonlinearity: Nonlinearity, direction: Ways) -> Layers:
    """`load`, for a caller that reports the unread layers itself."""
    require_choices(nonlinearity, direction)
    with reading(path) as file:
        unread.refuse_folder(file)
        try:
            return _read_by_first_bytes(file, nonlinearity, direction)
        except OtherFormatError:
            unread.refuse_by_name(file)
            raise


def _read_by_first_bytes(file: Path, nonlinearity: Nonlinearity, direction: Ways) -> Layers:
    size, head = inspect(file)
    if is_safetensors(head):  # first, since the header's length can look like anything
        return read_tensors(shards_with(file), file, nonlinearity, direction)
    if head.startswith(HDF5):
        return read_hdf5(file, size)
    if head.startswith(ZIP):
        with open_zip(file, size) as archive:
            if any(name.rpartition("/")[2] == keras.WEIGHTS for name in archive.namelist()):
                return keras.read_archive(archive)
    if head.startswith((ZIP, PICKLE)):
        return read_tensors(shards_with(file), file, nonlinearity, direction)
    if file.suffix.lower() in DARKNET_SUFFIXES:
        raise FormatError("Darknet needs two files and a dialect: use rnnops.load_darknet")
    unread.refuse_by_first_bytes(head)
    if file.suffix.lower() == ".json" or head.lstrip().startswith(b"{"):
        return read_tensors(read_index(file), file, nonlinearity, direction)
    return read_layers(file, size)
