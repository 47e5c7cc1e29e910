"""What every reader of a file does first, and how its errors name the file."""

import os
import stat
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

import numpy as np

from rnnops.arrays import Array, as_array, require_floats, to_host
from rnnops.errors import FormatError, InputError, InputTypeError

PathLike: TypeAlias = str | os.PathLike[str]

ZIP = b"PK\x03\x04"  # the first bytes of one
MOST_UNPACKED = 20  # times a zip's size. Weights hardly compress, and the formats store them as is


class OtherFormatError(FormatError):
    """The file is of no format that is read, or too damaged to tell."""


class UnreadableLayerError(FormatError):
    """The model is sound, but this layer is no RNN of the library. Others may still be read."""


@contextmanager
def reading(path: PathLike, argument: str = "path") -> Iterator[Path]:
    """Turns whatever is wrong with the file into a FormatError that starts with its name."""
    if not isinstance(path, str | os.PathLike):
        raise InputTypeError(f"{argument} is a {type(path).__name__}; expected the path of a file")
    with blaming(os.fspath(path)):
        yield Path(path)


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Puts `place` before the message of an error in the input."""
    try:
        yield
    except OSError as error:
        raise FormatError(f"{place}: {error.strerror or error}") from None
    except InputError as error:
        kind = type(error) if isinstance(error, FormatError) else FormatError
        raise kind(f"{place}: {printable(str(error))}") from None


def printable(text: str) -> str:
    """Names from a file must not break a line, or steer the terminal that shows them."""
    return "".join(each if each.isprintable() else "?" for each in text)


def inspect(path: Path) -> tuple[int, bytes]:
    """The size and the first bytes of a file that is there and is no placeholder."""
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise FormatError("it is a folder or a device; expected a file")
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        raise FormatError("it is empty")
    if head.startswith(b"version https://git-lfs"):
        raise FormatError("it is a Git LFS pointer, not the file itself. Run: git lfs pull")
    return status.st_size, head


@contextmanager
def open_zip(path: Path, size: int) -> Iterator[zipfile.ZipFile]:
    try:
        archive = zipfile.ZipFile(path)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise FormatError(f"it is a truncated or damaged zip ({first_line(error)})") from None
    with archive:
        unpacked = sum(each.file_size for each in archive.infolist())
        if unpacked > MOST_UNPACKED * size + 2**20:
            raise FormatError(f"its {size:,} bytes claim to unpack to {unpacked:,}")
        yield archive


def float_copy(name: str, value: object) -> Array:
    """Weights as the importers return them: float64 if they were, and otherwise float32."""
    array = to_host(as_array(name, value))
    require_floats(name, array)
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64 if array.dtype == np.float64 else np.float32)


def first_line(error: object) -> str:
    """The gist of another library's complaint."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
