"""`load`: the recurrent layers in a model file, whose first bytes say what kind it is."""

import zipfile
from pathlib import Path

from rnnops.errors import FormatError
from rnnops.formats.checkpoint import SAVE_AGAIN, read_checkpoint, read_safetensors
from rnnops.formats.keras import archive as keras
from rnnops.formats.onnx.reader import read_layers
from rnnops.formats.reading import PathLike, first_line, inspect, reading
from rnnops.formats.state_dict import Nonlinearity, require_nonlinearity
from rnnops.rnn import RNN

DARKNET_SUFFIXES = (".cfg", ".weights", ".backup")
MOST_UNPACKED = 20  # times a zip's size. Weights hardly compress, and the formats store them as is

# What people hand over in place of a model, by its first bytes.
_OTHER_FILES = {
    b"\x89HDF": "an HDF5 file. Load it in Keras 3, and save it as .keras",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x93NUMPY": "a NumPy array; expected a model",
}


def load(path: PathLike, *, nonlinearity: Nonlinearity = None) -> dict[str, RNN]:
    """Every recurrent layer of an ONNX, PyTorch, safetensors or .keras file, by name.

    `nonlinearity` is "tanh" or "relu", or one of them by layer name. It is needed for a plain RNN
    among PyTorch's tensors, which do not record it.
    """
    require_nonlinearity(nonlinearity)
    with reading(path) as file:
        size, head = inspect(file)
        if head[4:9] == b"\0\0\0\0{":  # first, since the header's length can look like anything
            return read_safetensors(file, nonlinearity)
        if head.startswith(b"PK\x03\x04"):
            return _read_zip(file, size, nonlinearity)
        if head.startswith(b"\x80"):
            return read_checkpoint(file, nonlinearity)
        if file.suffix.lower() in DARKNET_SUFFIXES:
            raise FormatError("Darknet needs two files and a dialect: use rnnops.load_darknet")
        for start, what in _OTHER_FILES.items():
            if head.startswith(start):
                raise FormatError(f"it is {what}")
        return read_layers(file, size)


def _read_zip(path: Path, size: int, nonlinearity: Nonlinearity) -> dict[str, RNN]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise FormatError(f"it is a truncated or damaged zip ({first_line(error)})") from None
    with archive:
        unpacked = sum(each.file_size for each in archive.infolist())
        if unpacked > MOST_UNPACKED * size + 2**20:
            raise FormatError(f"its {size:,} bytes claim to unpack to {unpacked:,}")
        names = {name.rpartition("/")[2] for name in archive.namelist()}
        if keras.WEIGHTS in names:
            return keras.read_archive(archive)
    if "constants.pkl" in names:
        raise FormatError(f"it is TorchScript, whose code is never run. {SAVE_AGAIN}")
    if "data.pkl" not in names:
        raise FormatError("it is a zip, but neither a PyTorch checkpoint nor a .keras file")
    return read_checkpoint(path, nonlinearity)
