"""A process and its children, which end with ours however that ends."""

import fcntl
import os
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from typing import Any


class ProcessGroup:
    """A group of its own: an interrupt reaches only us, and our signals reach its children.

    The group holds the reading end of a pipe, and we hold the other. Linux is asked to signal the
    group when ours closes, and to make that signal SIGKILL. So nothing in the group has to run:
    it may be stopped, or spin with the GIL held. PR_SET_PDEATHSIG would spare the children, and
    would fire when the thread that started the process ends.
    """

    def __init__(
        self, command: Sequence[str], pass_fds: Sequence[int] = (), **options: Any
    ) -> None:
        """`options` are those of `subprocess.Popen`."""
        from rnnops.resources import allowed_cpus  # a gate's workers may have an rnnops without it

        # With OMP_PROC_BIND, loading PyTorch binds this thread, and so its children, to one CPU.
        os.sched_setaffinity(0, allowed_cpus())
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        with os.fdopen(theirs, "rb"):
            self.leader = subprocess.Popen(
                command, pass_fds=[theirs, *pass_fds], process_group=0, **options
            )
            fcntl.fcntl(theirs, fcntl.F_SETOWN, -self.leader.pid)
            fcntl.fcntl(theirs, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(theirs, fcntl.F_SETFL, os.O_ASYNC)

    def send(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.leader.pid, number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.leader.wait()
        self._lifeline.close()
