"""A contestant's own process, so that its crashes, hangs and threads harm nobody else."""

import contextlib
import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from rnnbench.process_group import ProcessGroup
from rnnbench.workers.last_words import last_words
from rnnops import Error

_LONGEST_REPORT = 200_000  # bytes from the end of a dead process's output that are searched
_SECONDS_TO_EXIT = 5


@dataclass(frozen=True)
class Contestant:
    """An implementation, as `--impl` takes it. `source_root` is a checkout to import it from."""

    impl: str
    python: str = sys.executable
    source_root: Path | None = None
    environment: tuple[tuple[str, str], ...] = field(default=(), repr=False)  # in place of ours


class WorkerError(Exception):
    """A call into a worker gave no result."""


class WorkerRaised(WorkerError):
    """The called function raised. The process lives on."""

    def __init__(
        self,
        type_name: str,
        message: str,
        traceback: str,
        bases: tuple[str, ...] = (),
        line: str = "",
    ) -> None:
        super().__init__(f"{type_name}: {message}")
        self.type_name = type_name
        self.message = message
        self.traceback = traceback
        self.line = line  # of the user's kernel, if the error passed through one
        self._bases = bases

    def is_a(self, kind: type[BaseException]) -> bool:
        return f"{kind.__module__}.{kind.__qualname__}" in self._bases

    @property
    def explanation(self) -> str:
        """The library's own messages stand alone; any other needs its type."""
        return self.message if self.is_a(Error) else str(self)


class WorkerCrashed(WorkerError):
    """The process died."""


class WorkerTimedOut(WorkerError):
    """The call did not return in time, and the process was killed."""


class Worker:
    """Entering starts the process and does not wait for it, so several start side by side."""

    def __init__(self, contestant: Contestant) -> None:
        self.contestant = contestant
        self.rnnops_path: Path | None = None  # which rnnops answered the last call
        self._process: _Process | None = None

    def __enter__(self) -> Self:
        self._running()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, target: str, *args: Any, timeout: float = 60.0) -> Any:
        """Run `function(session, *args)` in the process, for a `target` of "module:function"."""
        process = self._running()
        try:
            result, raised, rnnops_path = process.exchange((target, args), timeout)
        except TimeoutError:
            self.close()
            raise WorkerTimedOut(f"no answer within {timeout:g} s") from None
        except (EOFError, OSError, pickle.UnpicklingError):
            account = process.account_of_death()
            self.close()
            raise WorkerCrashed(account) from None
        self.rnnops_path = Path(rnnops_path)
        if raised:
            raise WorkerRaised(*raised)
        return result

    def pause(self) -> None:
        """Freeze every thread until the next call, so that none spins while another is timed."""
        if self._process:
            self._process.pause()

    def close(self) -> None:
        """End the process. A later call starts a fresh one."""
        process, self._process = self._process, None
        if process:
            process.kill()

    def _running(self) -> "_Process":
        self._process = self._process or _Process(self.contestant)
        return self._process


class _Process:
    def __init__(self, contestant: Contestant) -> None:
        self._paused = False
        self._said_before = 0  # bytes of output, when the last answer came
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by kill()
        self._socket, theirs = socket.socketpair()
        self._channel = self._socket.makefile("rwb")
        module = ["-P", "-m", "rnnbench.workers.process", str(theirs.fileno()), contestant.impl]
        with theirs:
            self._group = ProcessGroup(
                [contestant.python, *module],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=[theirs.fileno()],
                env=_environment(contestant),
                cwd=contestant.source_root,
            )

    def exchange(self, request: object, timeout: float) -> Any:
        if self._paused:
            self._group.send(signal.SIGCONT)
            self._paused = False
        self._socket.settimeout(timeout)
        pickle.dump(request, self._channel, protocol=5)
        self._channel.flush()
        answer = pickle.load(self._channel)
        self._said_before = os.fstat(self._output.fileno()).st_size
        return answer

    def pause(self) -> None:
        self._group.send(signal.SIGSTOP)
        self._paused = True

    def account_of_death(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._group.leader.wait(_SECONDS_TO_EXIT)
        match self._group.leader.returncode:
            case None:
                cause = "the process closed its connection"
            case status if status < 0:
                cause = f"the process died of signal {-status} ({signal.strsignal(-status)})"
            case status:
                cause = f"the process exited with status {status}"
        end = self._output.seek(0, os.SEEK_END)
        self._output.seek(max(self._said_before, end - _LONGEST_REPORT))
        words = last_words(self._output.read().decode(errors="replace"))
        return f"{cause}: {words}" if words else cause

    def kill(self) -> None:
        self._group.kill()
        with contextlib.suppress(OSError):  # closing flushes, and nobody reads any more
            self._channel.close()
        self._socket.close()
        self._output.close()


def _environment(contestant: Contestant) -> dict[str, str]:
    from rnnbench.peers.variants import startup_environment  # workers import this module too

    directory = contestant.source_root or Path()
    environment = dict(contestant.environment or os.environ)
    environment |= startup_environment(contestant.impl, directory)
    if root := contestant.source_root:
        inherited = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
        paths = [root / "impls", root / "src", root, *map(Path, inherited)]
        environment["PYTHONPATH"] = os.pathsep.join(str(path.absolute()) for path in paths)
    return environment
