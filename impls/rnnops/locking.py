"""A lock for objects that are also copied, pickled and inherited through `fork`."""

import os
from threading import RLock
from typing import Any
from weakref import WeakSet


class Locked:
    """Has a `_lock` of its own. It is re-entrant, so that a signal handler cannot wait for ever."""

    def __init__(self) -> None:
        self._lock = RLock()
        _ALIVE.add(self)

    def __getstate__(self) -> dict[str, Any]:
        with self._lock:
            return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Locked.__init__(self)
        vars(self).update(state)


_ALIVE: WeakSet[Locked] = WeakSet()


def _unlock_all() -> None:
    """A forked child lacks the threads that held the locks."""
    for each in _ALIVE:
        each._lock = RLock()


os.register_at_fork(after_in_child=_unlock_all)
