"""The far end of a `Worker`: it answers calls until the connection closes."""

import os
import pickle
import pkgutil
import resource
import socket
import sys
import traceback
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import rnnops
from rnnbench.workers.blame import line_of_kernel


class Session:
    """The first argument of every function that a worker runs."""

    def __init__(self, impl: str) -> None:
        self.impl = impl
        self.state: dict[str, Any] = {}

    @cached_property
    def implementation(self) -> rnnops.Implementation:
        from rnnbench.peers import resolve

        return resolve(self.impl)


def serve(connection: socket.socket, session: Session) -> None:
    channel = connection.makefile("rwb")
    while channel.peek(1):
        channel.write(_answer(session, *pickle.load(channel)))
        channel.flush()


def _answer(session: Session, target: str, args: tuple[Any, ...]) -> bytes:
    origin = str(Path(rnnops.__file__).parent)
    try:
        result = pkgutil.resolve_name(target)(session, *args)
        return pickle.dumps((result, None, origin), protocol=5)
    except Exception as error:
        kind = type(error)
        bases = tuple(f"{base.__module__}.{base.__qualname__}" for base in kind.__mro__)
        line = line_of_kernel(error, vars(session).get("implementation"))  # if it has loaded
        raised = (kind.__name__, str(error), traceback.format_exc(), bases, line)
        return pickle.dumps((None, raised, origin))


def _let_go(connection: socket.socket) -> None:
    if (descriptor := connection.detach()) >= 0:
        os.close(descriptor)


def main() -> None:
    descriptor, impl = sys.argv[1:]
    connection = socket.socket(fileno=int(descriptor))
    connection.set_inheritable(False)
    # A forked child would hold the connection open, and our crash would look like a hang.
    os.register_at_fork(after_in_child=partial(_let_go, connection))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # crashes are routine here
    sys.path.append(str(Path.cwd()))  # for --impl MODULE:OBJECT; last, so that it shadows nothing
    serve(connection, Session(impl))


if __name__ == "__main__":
    main()
