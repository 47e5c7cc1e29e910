"""Bringing a caller's arrays to a GPU, and results back in the kind of array that came in."""

import sys
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from rnnops.arrays import Array, host_array, on_gpu, require_floats, to_host
from rnnops.cuda.availability import import_cupy
from rnnops.cuda.device import PER_THREAD_STREAM
from rnnops.errors import DeviceMemoryError, InputError
from rnnops.implementation import Precision

cupy = import_cupy()
runtime = cupy.cuda.runtime
Result = TypeVar("Result")


class Placement:
    """The GPU that is current now, and the types that are computed on it."""

    def __init__(self, precision: Precision) -> None:
        self._index = runtime.getDevice()
        self.widest = np.dtype("float64" if precision == "float64" else "float32")
        self._own = np.dtype(precision) if precision.endswith("float16") else self.widest
        self._streams = {self._current_stream()}  # all that have been given work

    def lend_to_any_stream(self, owner: object) -> None:
        """Make the arrays that `owner` has just made safe to read on any stream.

        When it dies they go back to the pool of this stream, whose next array could overwrite
        them while another stream has yet to read them. So its death waits for that work.
        """
        cupy.cuda.get_current_stream(self._index).synchronize()
        weakref.finalize(owner, self._wait_for_other_streams).atexit = False

    def run(self, function: Callable[..., Result], first: Any, *others: Any) -> Result:
        """Call it on this GPU and, if `first` is a CUDA tensor, on PyTorch's stream."""
        previous = runtime.getDevice()
        runtime.setDevice(self._index)  # which also gives a new thread its context
        try:
            if type(first) is not cupy.ndarray and is_cuda_tensor(first):
                self._require_here("the tensor", first.device.index)
                with _exchange().torch_stream(first.device):
                    self._streams.add(self._current_stream())
                    return function(first, *others)
            self._streams.add(self._current_stream())
            return function(first, *others)
        except (MemoryError, RuntimeError) as error:
            if not _is_out_of_memory(error):
                raise
            free, total = runtime.memGetInfo()
            raise DeviceMemoryError(
                f"the GPU has too little memory: {free >> 20} of {total >> 20} MiB are free "
                f"({error}). Use fewer steps or rows in one call"
            ) from None
        finally:
            if previous != self._index:
                runtime.setDevice(previous)

    def convert(self, name: str, value: Any) -> Array:
        """A CuPy array on this GPU, of the precision's own type if it had that, else the widest."""
        array = value
        if type(value) is not cupy.ndarray:
            if is_cuda_tensor(value):
                array = _exchange().to_cupy(value.detach())
            elif on_gpu(value):
                array = cupy.asarray(value)
            else:
                array = host_array(name, value)
                require_floats(name, array)
                dtype = self._own if array.dtype == self._own else self.widest
                array = cupy.asarray(array.astype(dtype, order="C", copy=False))
        self._require_here(name, array.data.device_id)
        if array.dtype != self._own and array.dtype != self.widest:
            require_floats(name, array)
            array = array.astype(self.widest)
        return array  # type: ignore[no-any-return]

    def holds(self, array: Any) -> bool:
        """Whether a kernel can read the array where it lies."""
        is_here = type(array) is cupy.ndarray and array.data.device_id == self._index
        return bool(is_here and array.flags.c_contiguous)

    def restorer(self, model: Any) -> Callable[[Array], Any]:
        """What turns results into arrays like `model`: of its kind, and of its type if 16-bit."""
        given, move = getattr(model, "dtype", None), mover(model)
        if is_cuda_tensor(model):
            given = np.dtype(str(given).removeprefix("torch."))
        narrow = isinstance(given, np.dtype) and given.itemsize == 2 and self.widest.itemsize == 4
        dtype = given if narrow else self.widest
        return lambda array: move(array.astype(dtype, copy=False))

    def _current_stream(self) -> int:
        return cupy.cuda.get_current_stream(self._index).ptr  # type: ignore[no-any-return]

    def _wait_for_other_streams(self) -> None:
        if len(self._streams) > 1 or PER_THREAD_STREAM in self._streams:
            cupy.cuda.Device(self._index).synchronize()

    def _require_here(self, name: str, index: int) -> None:
        if index != self._index:
            raise InputError(
                f"{name} is on GPU {index}; expected GPU {self._index}, where it was compiled"
            )


def _is_out_of_memory(error: Exception) -> bool:
    """CuPy's pool has a type for it; the driver and cuBLAS have only a status."""
    statuses = (
        "CUDA_ERROR_OUT_OF_MEMORY",
        "cudaErrorMemoryAllocation",
        "CUBLAS_STATUS_ALLOC_FAILED",
    )
    return isinstance(error, cupy.cuda.memory.OutOfMemoryError) or str(error).startswith(statuses)


def mover(model: Any) -> Callable[[Array], Any]:
    """What turns results into `model`'s kind of array, and leaves their type as it is."""
    if is_cuda_tensor(model):
        return _exchange().to_torch  # type: ignore[no-any-return]
    return cupy.asarray if on_gpu(model) else to_host


def is_like(given: Any, result: Array) -> bool:
    """Whether a result needs no restoring."""
    return bool(type(given) is cupy.ndarray and given.dtype == result.dtype)


def is_cuda_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return bool(torch and isinstance(value, torch.Tensor) and value.is_cuda)


@cache
def _exchange() -> Any:
    from rnnops.cuda import exchange  # it imports PyTorch

    return exchange
