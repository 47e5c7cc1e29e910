"""`load`: the recurrent layers in a model file."""

import os
import stat
from pathlib import Path

from rnnops.errors import FormatError, InputError, InputTypeError
from rnnops.formats.onnx import read_layers
from rnnops.rnn import RNN

LARGEST_FILE = 2**31 - 1  # bytes: the most that one protocol buffer can hold

# What people hand over in place of an ONNX model, by its first bytes.
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer, not the model itself. Run: git lfs pull",
    b"PK\x03\x04": "a zip archive, such as PyTorch and Keras save; expected an ONNX model",
    b"\x80\x02": "a pickle, such as PyTorch saves; expected an ONNX model",
    b"\x89HDF": "an HDF5 file, such as Keras saves; expected an ONNX model",
    b"\x1f\x8b": "compressed with gzip; expected an ONNX model. Unpack it first",
}


def load(path: str | os.PathLike[str]) -> dict[str, RNN]:
    """Every RNN, LSTM and GRU node of an ONNX file, by name, in the graph's order."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"path is a {type(path).__name__}; expected the path of a file")
    try:
        return read_layers(_contents(Path(path)))
    except OSError as error:
        raise FormatError(f"{os.fspath(path)}: {error.strerror}") from None
    except InputError as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None


def _contents(path: Path) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise FormatError("it is a folder or a device; expected a file")
    if status.st_size > LARGEST_FILE:
        raise FormatError(f"it has {status.st_size} bytes; an ONNX model has under 2 GiB")
    contents = path.read_bytes()
    if not contents:
        raise FormatError("it is empty")
    for start, what in _OTHER_FILES.items():
        if contents.startswith(start):
            raise FormatError(f"it is {what}")
    return contents
