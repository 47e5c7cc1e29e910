"""Writing output: nobody meets half a file, and a full disk costs no verdict."""

import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rnnbench.exit_codes import ExitCode, worst
from rnnbench.text import one_line
from rnnops import InputError


class OutputFiles:
    """What a command prints and writes at its end. One that fails does not stop the others."""

    def __init__(self) -> None:
        self.failed = False

    @contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            try:
                yield
            finally:
                _flush_standard_output()
        except OSError as error:
            self.failed = True
            warn(f"error: {error}")

    def exit_code(self, verdict: ExitCode) -> ExitCode:
        return worst([verdict, ExitCode.BROKEN]) if self.failed else verdict


def _flush_standard_output() -> None:
    try:
        sys.stdout.flush()
    except OSError as error:
        # Or Python would try again as it exits, and replace the exit code with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise OSError(f"cannot write standard output: {error.strerror}") from error


def warn(message: str) -> None:
    """One line on standard error, in one piece. That may be on the full disk too, or be gone."""
    with suppress(OSError):
        print(f"{one_line(message)}\n", end="", file=sys.stderr, flush=True)


def write_atomically(path: Path, content: str | bytes) -> None:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        stale = "; the file that is there is out of date" * path.is_file()
        raise OSError(f"cannot write {path}: {error.strerror}{stale}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def require_writable(path: Path) -> None:
    """Refuse a file that cannot be written now, and not after minutes of measuring."""
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it exists, and is no plain file")
    directory = next(parent for parent in path.absolute().parents if parent.exists())
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        raise InputError(f"cannot write {path}: {directory} is no writable directory")
