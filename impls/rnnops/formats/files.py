"""`load`: the recurrent layers in a model file, whose first bytes say what kind it is."""

import os

from rnnops.errors import FormatError
from rnnops.formats.checkpoint import PICKLE, is_safetensors, read_tensors
from rnnops.formats.found import Layers
from rnnops.formats.keras import archive as keras
from rnnops.formats.onnx.reader import read_layers
from rnnops.formats.reading import ZIP, PathLike, inspect, open_zip, reading
from rnnops.formats.shards import read_index, shards_with
from rnnops.formats.state_dict import Nonlinearity, require_nonlinearity

DARKNET_SUFFIXES = (".cfg", ".weights", ".backup")

# What people hand over in place of a model, by its first bytes.
_OTHER_FILES = {
    b"\x89HDF": "an HDF5 file. Load it in Keras 3, and save it as .keras",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x93NUMPY": "a NumPy array; expected a model",
}


def load(path: PathLike, *, nonlinearity: Nonlinearity = None) -> Layers:
    """Every recurrent layer of an ONNX, PyTorch, safetensors or .keras file, by name.

    Those that cannot be read are named in a warning, and in the result's `unread`.
    `nonlinearity` is "tanh" or "relu", or one of them by layer name. It is needed for a plain RNN
    among PyTorch's tensors, which do not record it.
    """
    layers = read_file(path, nonlinearity)
    layers.warn_of_unread(os.fspath(path))
    return layers


def read_file(path: PathLike, nonlinearity: Nonlinearity) -> Layers:
    """`load`, for a caller that reports the unread layers itself."""
    require_nonlinearity(nonlinearity)
    with reading(path) as file:
        size, head = inspect(file)
        if is_safetensors(head):  # first, since the header's length can look like anything
            return read_tensors(shards_with(file), file, nonlinearity)
        if head.startswith(ZIP):
            with open_zip(file, size) as archive:
                if any(name.rpartition("/")[2] == keras.WEIGHTS for name in archive.namelist()):
                    return keras.read_archive(archive)
        if head.startswith((ZIP, PICKLE)):
            return read_tensors(shards_with(file), file, nonlinearity)
        if file.suffix.lower() in DARKNET_SUFFIXES:
            raise FormatError("Darknet needs two files and a dialect: use rnnops.load_darknet")
        for start, what in _OTHER_FILES.items():
            if head.startswith(start):
                raise FormatError(f"it is {what}")
        if file.suffix.lower() == ".json" or head.lstrip().startswith(b"{"):
            return read_tensors(read_index(file), file, nonlinearity)
        return read_layers(file, size)
