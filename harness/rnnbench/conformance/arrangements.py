"""The checks that hand over the same values, laid out in memory in other ways."""

import ctypes
import mmap
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rnnbench.conformance.calling import Bench, Calls, Observation, call, once
from rnnbench.peers.adapter import in_modes
from rnnbench.problems.problem import Problem
from rnnops import UnsupportedError
from rnnops.arrays import Array
from rnnops.implementation import device_of

_PROT_NONE = 0


def _with_gaps(array: Array) -> Array:
    """Every other element of a larger array, starting off any vector boundary."""
    filler = np.nan if array.dtype.kind == "f" else -1
    room = np.full_like(array, filler, order="C", shape=tuple(2 * size + 1 for size in array.shape))
    view = room[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


def _misaligned(array: Array) -> Array:
    shifted = np.concatenate([np.zeros_like(array, shape=(1,)), array.ravel()])
    return shifted[1:].reshape(array.shape)


_STRIDED: dict[str, Callable[[Array], Array]] = {
    "with gaps between elements": _with_gaps,
    "in column-major order": lambda array: array.copy(order="F"),
    "with negative strides": lambda array: np.flip(np.flip(array).copy()),
    "starting off a vector boundary": _misaligned,
}


def strided(bench: Bench, problem: Problem) -> Calls:
    yield from once(bench, problem)
    for how, arrange in _STRIDED.items():
        yield from once(bench, problem, f"on arrays {how}", arrange)


def guarded(bench: Bench, problem: Problem) -> Calls:
    if device_of(bench.implementation) != "cpu":
        raise UnsupportedError("only a page of main memory can be made unreadable")
    for edge in ("end", "start"):
        arrange = partial(_beside_unreadable_page, at_end=edge == "end")
        yield from once(bench, problem, f"on arrays that {edge} at an unreadable page", arrange)


def _beside_unreadable_page(array: Array, at_end: bool) -> Array:
    page, slack = mmap.PAGESIZE, -array.nbytes % mmap.PAGESIZE
    room = mmap.mmap(-1, page + array.nbytes + slack + page, mmap.MAP_PRIVATE)
    address = np.frombuffer(room, np.uint8).ctypes.data
    protect = ctypes.CDLL(None, use_errno=True).mprotect
    for guard in (address, address + len(room) - page):
        if protect(ctypes.c_void_p(guard), ctypes.c_size_t(page), _PROT_NONE):
            raise OSError(ctypes.get_errno(), "a page cannot be made unreadable")
    placed: Array = np.ndarray(array.shape, array.dtype, room, page + slack * at_end)
    placed[...] = array
    return placed


def batch_first(bench: Bench, problem: Problem) -> Calls:
    """An adapter runs its runtime in that mode. Any other kernel gets the strides of it."""
    yield from once(bench, problem)
    bench.implementation = in_modes(bench.implementation, batch_first=True)
    lent = bench.lend(problem)
    upstream: Any = lent.upstream and (_row_by_row(lent.upstream[0]), *lent.upstream[1:])
    lent = replace(lent, x=_row_by_row(lent.x), upstream=upstream)
    yield Observation("with the batch first", 0, *call(bench.compile(lent.rnn), lent))


def _row_by_row(sequence: Array) -> Array:
    return sequence.swapaxes(0, 1).copy().swapaxes(0, 1)
