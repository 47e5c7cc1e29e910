"""Which files are opened meanwhile, by any process and in any language. Linux's inotify tells."""

import ctypes
import os
import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

_IN_ATTRIB, _IN_OPEN, _IN_MOVE_SELF, _IN_Q_OVERFLOW = 0x4, 0x20, 0x800, 0x4000
_IN_ONESHOT = 0x80000000
_USES = _IN_OPEN | _IN_MOVE_SELF | _IN_ATTRIB  # a build can also rename a file, or link to it
_EVENT = struct.Struct("iIII")  # the watch, the mask, a cookie and the length of no name


@dataclass
class Opens:
    seen: set[Path] = field(default_factory=set)
    unknown: set[Path] = field(default_factory=set)  # past the system's limits on watching


@contextmanager
def opens_of(files: Iterable[Path]) -> Iterator[Opens]:
    """What it gives is filled in at the end."""
    libc, opens = ctypes.CDLL(None), Opens()
    descriptor = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
    mask = ctypes.c_uint32(_USES | _IN_ONESHOT)
    watched: dict[int, list[Path]] = defaultdict(list)
    try:
        for file in files:
            watched[libc.inotify_add_watch(descriptor, bytes(file), mask)].append(file)
        opens.unknown.update(watched.pop(-1, ()))
        yield opens
        for watch, event, *_ in _EVENT.iter_unpack(_drained(descriptor) if watched else b""):
            if event & _IN_Q_OVERFLOW:
                opens.unknown.update(*watched.values())
            opens.seen.update(watched.get(watch, ()))
    finally:
        if descriptor >= 0:
            os.close(descriptor)


def _drained(descriptor: int) -> bytes:
    with open(descriptor, "rb", buffering=0, closefd=False) as events:
        return b"".join(iter(lambda: events.read(1024 * _EVENT.size), None))
