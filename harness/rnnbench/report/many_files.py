"""Work on many results files, shared among processes where that is worth starting them."""

import gc
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from rnnbench.results.surroundings import available_cpus

T = TypeVar("T")
_BYTES_PER_PROCESS = 20_000_000  # less is read before another process has started


def total_bytes(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files if file.is_file())


def map_files(function: Callable[..., T], files: Sequence[Path], *more: Sequence[Any]) -> list[T]:
    """As `map`. The function and its arguments must be fit for pickling."""
    processes = min(available_cpus(), len(files), total_bytes(files) // _BYTES_PER_PROCESS)
    if processes < 2:
        return list(map(function, files, *more))
    # Results hold no cycles, and looking for some would take a third of the time.
    with ProcessPoolExecutor(processes, initializer=gc.disable) as pool:
        return list(pool.map(function, files, *more, chunksize=4))
