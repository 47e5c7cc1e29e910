"""What timing needs from a device: placing arrays, waiting for it, and watching its memory."""

import ctypes
import gc
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rnnops import Implementation, Precision
from rnnops.arrays import Array
from rnnops.cuda.availability import gpu_details, import_cupy
from rnnops.errors import import_extra
from rnnops.implementation import device_of

_CACHE_LINE = 64  # bytes


class TimingDevice(Protocol):
    def put(self, array: Array, precision: Precision) -> Array:
        """A copy on the device that starts a cache line, in the type of this precision's users."""

    def rows(self, matrix: Array, precision: Precision) -> list[Any]:
        """Each row as `writer` takes it, for as long as the matrix stays as it is."""

    def writer(self, vector: Array) -> Callable[[Any], object]:
        """A function that copies a row into this vector, and returns when that is done."""

    def fetch(self, array: Any) -> Array:
        """A copy in main memory, of a type that NumPy computes with."""

    def awaited(self, call: Callable[[], object]) -> Callable[[], object]:
        """`call`, made to return only when the device has finished."""

    def scaler(self, tensors: list[Any]) -> Callable[[float], None]:
        """A function that sets PyTorch parameters to a multiple of the values they have now."""

    def peak_bytes(self, call: Callable[[], object]) -> int:
        """The most memory that a training step adds to what is in use now."""

    def held_bytes(self) -> int:
        """The memory that this process has in use."""

    def details(self) -> dict[str, str]: ...


def device_for(implementation: Implementation) -> TimingDevice:
    return GpuDevice() if device_of(implementation) == "cuda" else CpuDevice()


def _require_array(array: object, kind: type, called: str) -> None:
    """Any other object could do its work when it is read, which is off the clock."""
    if not isinstance(array, kind):
        raise TypeError(f"a timed call returned a {type(array).__name__}; expected {called}")


class CpuDevice:
    def put(self, array: Array, precision: Precision) -> Array:
        dtype = np.dtype(np.float64 if precision == "float64" else np.float32)
        room = np.empty(array.size + _CACHE_LINE, dtype)
        start = -room.ctypes.data % _CACHE_LINE // dtype.itemsize
        copy = room[start : start + array.size].reshape(array.shape)
        copy[...] = array
        return copy

    def rows(self, matrix: Array, precision: Precision) -> list[Any]:
        # Not arrays: NumPy's assignment is enough code to slow a short call that follows it.
        values, width = matrix.ravel().data, matrix.shape[1]
        return [values[start : start + width] for start in range(0, matrix.size, width)]

    def writer(self, vector: Array) -> Callable[[Any], object]:
        return partial(vector.data.__setitem__, slice(None))

    def fetch(self, array: Any) -> Array:
        _require_array(array, np.ndarray, "a NumPy array")
        return np.array(array)  # of a subclass, this reads the memory and calls no method

    def awaited(self, call: Callable[[], object]) -> Callable[[], object]:
        return call

    def scaler(self, tensors: list[Any]) -> Callable[[float], None]:
        # Not by PyTorch, whose threads would go on spinning into the timed step.
        arrays = [each.detach().numpy() for each in tensors]
        originals = [each.copy() for each in arrays]
        note_change = import_extra("torch", "torch").autograd.graph.increment_version

        def scale(factor: float) -> None:
            for array, original in zip(arrays, originals, strict=True):
                np.multiply(original, factor, out=array)
            for tensor in tensors:  # a layer may keep packed weights until their version changes
                note_change(tensor)

        return scale

    def peak_bytes(self, call: Callable[[], object]) -> int:
        gc.collect()
        _release_free_pages()
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
        before = _resident_bytes("VmHWM")
        call()
        return _resident_bytes("VmHWM") - before

    def held_bytes(self) -> int:
        _release_free_pages()
        return _resident_bytes("VmRSS")

    def details(self) -> dict[str, str]:
        return {}


def _release_free_pages() -> None:
    """They could be used again, unseen. Only glibc keeps them, and only it has this function."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _resident_bytes(figure: str) -> int:
    (kibibytes,) = re.findall(rf"{figure}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return 1024 * int(kibibytes)


class GpuDevice:
    def __init__(self) -> None:
        self._cupy = import_cupy()

    def put(self, array: Array, precision: Precision) -> Array:
        dtype = np.dtype("float32" if precision in ("int16", "int8") else precision)
        on_device: Array = self._cupy.asarray(array.astype(dtype))
        return on_device

    def rows(self, matrix: Array, precision: Precision) -> list[Any]:
        return list(self.put(matrix, precision))

    def writer(self, vector: Array) -> Callable[[Any], object]:
        def write(row: Array) -> None:
            vector[...] = row
            self._cupy.cuda.runtime.deviceSynchronize()

        return write

    def fetch(self, array: Any) -> Array:
        _require_array(array, self._cupy.ndarray, "a CuPy array")
        on_host: Array = self._cupy.asnumpy(array)
        return on_host.astype(np.float32) if on_host.itemsize < 4 else on_host

    def awaited(self, call: Callable[[], object]) -> Callable[[], object]:
        wait = self._cupy.cuda.runtime.deviceSynchronize

        def call_and_wait() -> object:
            result = call()
            wait()
            return result

        return call_and_wait

    def scaler(self, tensors: list[Any]) -> Callable[[float], None]:
        originals = [each.detach().clone() for each in tensors]

        def scale(factor: float) -> None:
            for tensor, original in zip(tensors, originals, strict=True):
                tensor.detach().copy_(original).mul_(factor)
            self._cupy.cuda.runtime.deviceSynchronize()

        return scale

    def peak_bytes(self, call: Callable[[], object]) -> int:
        """PyTorch's peak plus CuPy's, which can only overstate the peak of their sum."""
        cuda, pool = import_extra("torch", "torch").cuda, self._cupy.get_default_memory_pool()
        gc.collect()
        cuda.reset_peak_memory_stats()
        used = [pool.used_bytes()]
        before = cuda.memory_allocated() + used[0]

        def allocate(size: int) -> object:
            memory = pool.malloc(size)
            used.append(pool.used_bytes())
            return memory

        self._cupy.cuda.set_allocator(allocate)  # a memory hook would miss autograd's thread
        try:
            call()
        finally:
            self._cupy.cuda.set_allocator(pool.malloc)
        return int(cuda.max_memory_allocated() + max(used) - before)

    def held_bytes(self) -> int:
        """On the host, and in CuPy's pool."""
        return CpuDevice().held_bytes() + int(self._cupy.get_default_memory_pool().used_bytes())

    def details(self) -> dict[str, str]:
        return gpu_details()
