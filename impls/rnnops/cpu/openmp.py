"""Running the kernels on a framework's OpenMP threads, in place of their own pool.

After each parallel operation those threads spin for milliseconds, and the pool's helpers would
have to fight them for the CPUs.
"""

import ctypes
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

# `OpenMP` in pool.h, or None for the pool.
LENT_THREADS: ContextVar[bytes | None] = ContextVar("LENT_THREADS", default=None)

_IMPORTING_PROCESS = os.getpid()


@contextmanager
def lend_threads(library: str, threads: int) -> Iterator[None]:
    """Within it, kernels use the OpenMP team, of this size, of a shared library that has one."""
    # GNU's runtime hangs in a forked child.
    entry = _parallel_entry(library) if os.getpid() == _IMPORTING_PROCESS else None
    token = LENT_THREADS.set(struct.pack("Pq", entry, threads) if entry else None)
    try:
        yield
    finally:
        LENT_THREADS.reset(token)


@cache
def _parallel_entry(library: str) -> int | None:
    """LLVM's and Intel's runtimes answer to GNU's name too."""
    entry = getattr(ctypes.CDLL(library), "GOMP_parallel", None)
    return None if entry is None else ctypes.cast(entry, ctypes.c_void_p).value
