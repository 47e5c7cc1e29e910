"""What timing needs from a device: placing arrays, waiting for it, and watching its memory."""

import ctypes
import gc
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from rnnops import Implementation, Precision
from rnnops.arrays import Array
from rnnops.cuda.availability import gpu_details, import_cupy
from rnnops.errors import import_extra
from rnnops.implementation import device_of


class Device(Protocol):
    def put(self, array: Array, precision: Precision) -> Array:
        """The array on the device, in the type that a user of this precision would hold."""

    def fetch(self, array: Any) -> Array:
        """A copy in main memory, of a type that NumPy computes with."""

    def awaited(self, call: Callable[[], object]) -> Callable[[], object]:
        """`call`, made to return only when the device has finished."""

    def negate(self, tensor: Any) -> None:
        """Change every value of a PyTorch parameter, in place."""

    def peak_bytes(self, call: Callable[[], object]) -> int:
        """The most memory that a training step adds to what is in use now."""

    def details(self) -> dict[str, str]: ...


def device_for(implementation: Implementation) -> Device:
    return Gpu() if device_of(implementation) == "cuda" else Cpu()


class Cpu:
    def put(self, array: Array, precision: Precision) -> Array:
        return array.astype(np.float64 if precision == "float64" else np.float32)

    def fetch(self, array: Any) -> Array:
        return np.array(array)

    def awaited(self, call: Callable[[], object]) -> Callable[[], object]:
        return call

    def negate(self, tensor: Any) -> None:
        # Not by PyTorch, whose threads would go on spinning into the timed step.
        values = tensor.detach().numpy()
        np.negative(values, out=values)

    def peak_bytes(self, call: Callable[[], object]) -> int:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # freed pages could be used again, unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the present size
        before = self._peak_resident_bytes()
        call()
        return self._peak_resident_bytes() - before

    def details(self) -> dict[str, str]:
        return {}

    def _peak_resident_bytes(self) -> int:
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return 1024 * int(kibibytes)


class Gpu:
    def __init__(self) -> None:
        self._cupy = import_cupy()

    def put(self, array: Array, precision: Precision) -> Array:
        dtype = np.dtype("float32" if precision == "int8" else precision)
        on_device: Array = self._cupy.asarray(array.astype(dtype))
        return on_device

    def fetch(self, array: Any) -> Array:
        on_host: Array = self._cupy.asnumpy(array)
        return on_host.astype(np.float32) if on_host.itemsize < 4 else on_host

    def awaited(self, call: Callable[[], object]) -> Callable[[], object]:
        wait = self._cupy.cuda.runtime.deviceSynchronize

        def call_and_wait() -> object:
            result = call()
            wait()
            return result

        return call_and_wait

    def negate(self, tensor: Any) -> None:
        tensor.detach().neg_()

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

    def details(self) -> dict[str, str]:
        return gpu_details()
