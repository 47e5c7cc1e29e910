"""Commands that end, with all their children, when the gate does."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from rnnbench.process_group import ProcessGroup
from rnnops import BuildError

_LAST_LINES = 30


@contextmanager
def started(
    command: Sequence[str], directory: Path, environment: Mapping[str, str] | None = None
) -> Iterator[Callable[[float | None], None]]:
    """Gives a function that waits so many seconds, and raises BuildError unless all went well."""
    with tempfile.TemporaryFile() as output:
        group = ProcessGroup(
            command,
            cwd=directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )

        def wait(seconds: float | None) -> None:
            try:
                status = group.leader.wait(seconds)
            except subprocess.TimeoutExpired:
                raise BuildError(f"it did not finish within {seconds:g} s") from None
            if status:
                output.seek(0)
                said = output.read().decode(errors="replace").splitlines()[-_LAST_LINES:]
                raise BuildError("\n".join([f"it exited with status {status}", *said]))

        try:
            yield wait
        finally:
            group.kill()
