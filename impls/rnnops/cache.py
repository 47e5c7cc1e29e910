"""The per-user cache of compiled kernels.

Each file ends with a checksum, since loading a damaged library can kill the process or give wrong
numbers. The loader ignores what follows a library's last section.
"""

import ctypes
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from rnnops.errors import BuildError

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_directory() -> Path:
    try:
        if chosen := os.environ.get("RNNOPS_CACHE"):
            return Path(chosen).expanduser().absolute()
        return (
            Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "rnnops"
        )
    except RuntimeError:
        raise BuildError(
            "there is no home directory to hold the kernel cache. Name a directory in RNNOPS_CACHE"
        ) from None


def cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """The cache's file of this name. Unless that is intact, `write` makes it at the path given."""
    if read(name) is None:
        store(name, write)
    return cache_directory() / name


def cached_bytes(name: str, make: Callable[[], bytes]) -> bytes:
    """The cache's bytes of this name. Unless they are intact, `make` gives them anew."""
    content = read(name)
    return store(name, lambda draft: draft.write_bytes(make())) if content is None else content


def read(name: str) -> bytes | None:
    """What was stored under this name, or None if it is absent, unreadable or damaged."""
    try:
        stored = (cache_directory() / name).read_bytes()
    except (OSError, BuildError):
        return None
    content = stored[:-_CHECKSUM_BYTES]
    return content if stored[-_CHECKSUM_BYTES:] == _checksum(name, content) else None


def store(name: str, write: Callable[[Path], object]) -> bytes:
    """Keep, and return, what `write` puts at the path given."""
    import tempfile  # slow to import, and a cached build does without

    directory = cache_directory()
    try:
        # Others may read it: an image is often built by one user and run by another.
        directory.mkdir(mode=0o755, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as drafts:
            draft = Path(drafts) / name
            write(draft)
            with draft.open("r+b") as file:
                content = file.read()
                file.write(_checksum(name, content))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(directory / name)  # atomic, so processes that build at once do no harm
    except OSError as error:
        raise BuildError(
            f"the kernel cache {directory} cannot be written ({error.strerror}). "
            "Name another directory in RNNOPS_CACHE"
        ) from None
    return content


def load_library(path: Path, loader: type[ctypes.CDLL] = ctypes.CDLL) -> ctypes.CDLL:
    """Load a shared library that `cached_file` gave."""
    try:
        return loader(str(path))
    except OSError as error:
        raise BuildError(
            f"a built library cannot be loaded ({error}). If the kernel cache is on a file system "
            "that is mounted noexec, name another directory in RNNOPS_CACHE"
        ) from None


def _checksum(name: str, content: bytes) -> bytes:
    """Of the name too, so that a whole file in the wrong place counts as damaged."""
    return hashlib.sha256(name.encode() + content).digest()
