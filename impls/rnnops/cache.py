"""The per-user cache of compiled kernels."""

import os
from collections.abc import Callable
from pathlib import Path

from rnnops.errors import BuildError


def cache_directory() -> Path:
    if chosen := os.environ.get("RNNOPS_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "rnnops"


def cached_file(name: str, write: Callable[[Path], object]) -> Path:
    """The cache's file of this name. If there is none yet, `write` makes it at the path given."""
    target = cache_directory() / name
    try:
        if not target.exists():
            _create(target, write)
    except OSError as error:
        raise BuildError(
            f"the kernel cache {target.parent} cannot be written ({error.strerror}). "
            "Name another directory in RNNOPS_CACHE"
        ) from None
    return target


def _create(target: Path, write: Callable[[Path], object]) -> None:
    import tempfile  # slow to import, and a cached build does without

    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as directory:
        draft = Path(directory) / target.name
        write(draft)
        with draft.open("rb") as written:
            os.fsync(written.fileno())
        draft.replace(target)  # atomic, so that processes which build at once do no harm
