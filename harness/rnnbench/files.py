"""Writing output so that a reader, or an interrupt, never meets half a file."""

import os
import uuid
from pathlib import Path

from rnnops import InputError


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("w", encoding="utf-8", errors="backslashreplace") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def require_writable(path: Path) -> None:
    """Refuse a file that cannot be written now, and not after minutes of measuring."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists, and is no plain file")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: {directory} is no writable directory")
