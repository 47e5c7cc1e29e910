"""Commands that end, with all their children, when the gate does."""

import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rnnops import BuildError

_LAST_LINES = 30


@contextmanager
def started(
    command: Sequence[str], directory: Path, environment: Mapping[str, str] | None = None
) -> Iterator[Callable[[float | None], None]]:
    """Gives a function that waits so many seconds, and raises BuildError unless all went well."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen(
            command,
            cwd=directory,
            env={**os.environ, **(environment or {})},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=0,
        )

        def wait(seconds: float | None) -> None:
            try:
                status = process.wait(seconds)
            except subprocess.TimeoutExpired:
                raise BuildError(f"it did not finish within {seconds:g} s") from None
            if status:
                output.seek(0)
                said = output.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
                raise BuildError("\n".join([f"it exited with status {status}", *said]))

        try:
            yield wait
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
