"""A compiled RNN on a GPU: results go back where x came from, in the kind of array it came in."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from rnnops.arrays import Array, require_floats, to_host
from rnnops.compiled import CompiledRNN, Pullback
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.availability import import_cupy
from rnnops.errors import DeviceMemoryError, InputError
from rnnops.implementation import Gradients, Implementation, Outputs, Precision
from rnnops.inputs import Converter, host_array
from rnnops.rnn import RNN

cupy = import_cupy()
runtime = cupy.cuda.runtime
Result = TypeVar("Result")

_KERNEL_TYPES = frozenset(map(np.dtype, FORMATS))
_FLOAT32, _FLOAT64 = np.dtype("float32"), np.dtype("float64")


class GpuCompiledRNN(CompiledRNN):
    """It lives on the GPU that is current when it is compiled."""

    def __init__(
        self, implementation: Implementation, rnn: RNN, precision: Precision, *others: Any
    ) -> None:
        self._index = runtime.getDevice()
        self._widest = _FLOAT64 if precision == "float64" else _FLOAT32
        self._own_type = np.dtype(precision)
        self._on_gpu(super().__init__, implementation, rnn, precision, *others)
        if not self._borrow:  # calls may come on any stream
            cupy.cuda.get_current_stream().synchronize()

    def __call__(self, x: Any, h0: Any = None, c0: Any = None, lengths: Any = None) -> Outputs:
        outputs = self._on_gpu(super().__call__, x, h0, c0, lengths)
        if _is_like(x, outputs.y):
            return outputs
        return self._on_gpu(_restored_outputs, x, outputs, self._widest)

    def vjp(
        self,
        x: Any,
        h0: Any = None,
        c0: Any = None,
        lengths: Any = None,
        dropout_seed: int | None = None,
    ) -> tuple[Outputs, Pullback]:
        outputs, inner = self._on_gpu(super().vjp, x, h0, c0, lengths, dropout_seed)

        def pullback(dy: Any, dh: Any = None, dc: Any = None) -> Gradients:
            gradients = self._on_gpu(inner, dy, dh, dc)
            if _is_like(dy, gradients.x):
                return gradients
            return self._on_gpu(_restored_gradients, dy, gradients, self._widest)

        if not _is_like(x, outputs.y):
            outputs = self._on_gpu(_restored_outputs, x, outputs, self._widest)
        return outputs, pullback

    def _on_gpu(self, function: Callable[..., Result], first: Any, *others: Any) -> Result:
        """Call it on this RNN's GPU and, if `first` is a CUDA tensor, on PyTorch's stream."""
        previous = runtime.getDevice()
        runtime.setDevice(self._index)  # which also gives a new thread its context
        try:
            if type(first) is not cupy.ndarray and _is_cuda_tensor(first):
                _require_gpu("the tensor", first.device.index, self._index)
                with _exchange().torch_stream(first.device):
                    return function(first, *others)
            return function(first, *others)
        except cupy.cuda.memory.OutOfMemoryError as error:
            free, total = runtime.memGetInfo()
            raise DeviceMemoryError(
                f"the GPU has too little memory: {free >> 20} of {total >> 20} MiB are free "
                f"({error}). Use fewer steps or rows in one call"
            ) from None
        finally:
            if previous != self._index:
                runtime.setDevice(previous)

    def _adopt(self, rnn: RNN) -> RNN:
        """The weights on this GPU, contiguous and of one type."""
        arrays = [a for layer in rnn.weights for each in layer for a in each.arrays().values()]
        dtype = arrays[0].dtype
        if dtype not in _KERNEL_TYPES or any(array.dtype != dtype for array in arrays):
            dtype = self._widest
        elif self._borrow and all(map(self._is_in_place, arrays)):
            return rnn
        return rnn.map_weights(lambda array: cupy.array(array, dtype, order="C"))

    def _is_in_place(self, array: Any) -> bool:
        is_here = type(array) is cupy.ndarray and array.data.device_id == self._index
        return bool(is_here and array.flags.c_contiguous)

    def _converter(self) -> Converter:
        # No reference to self: a cycle would keep a training step's memory until a collection.
        return partial(_convert, self._index, self._own_type, self._widest)


def _require_gpu(name: str, found: int, expected: int) -> None:
    if found != expected:
        raise InputError(
            f"{name} is on GPU {found}; expected GPU {expected}, where it was compiled"
        )


def _convert(index: int, own: np.dtype[Any], widest: np.dtype[Any], name: str, value: Any) -> Array:
    array = value
    if type(value) is not cupy.ndarray:
        if _is_cuda_tensor(value):
            array = _exchange().to_cupy(value.detach())
        else:
            array = host_array(name, value)
            require_floats(name, array)
            array = array.astype(own if array.dtype == own else widest, order="C", copy=False)
            return cupy.asarray(array)  # type: ignore[no-any-return]
    if array.data.device_id != index:
        _require_gpu(name, array.data.device_id, index)
    if array.dtype != own and array.dtype != widest:
        require_floats(name, array)
        array = array.astype(widest)
    return array  # type: ignore[no-any-return]


def _is_cuda_tensor(value: Any) -> bool:
    return (
        "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor) and value.is_cuda
    )


@cache
def _exchange() -> Any:
    from rnnops.cuda import exchange  # it imports PyTorch

    return exchange


def _is_like(given: Any, result: Array) -> bool:
    return bool(type(given) is cupy.ndarray and given.dtype == result.dtype)


def _restorer(model: Any, widest: np.dtype[Any]) -> Callable[[Array], Any]:
    """What turns results into arrays like `model`: of its kind, and of its type if 16-bit."""
    is_cupy, is_tensor = type(model) is cupy.ndarray, _is_cuda_tensor(model)
    given = (
        np.dtype(str(model.dtype).removeprefix("torch."))
        if is_tensor
        else getattr(model, "dtype", None)
    )
    narrow = isinstance(given, np.dtype) and given.itemsize == 2 and widest == _FLOAT32
    dtype = given if narrow else widest
    move = _exchange().to_torch if is_tensor else (lambda array: array) if is_cupy else to_host
    return lambda array: move(array.astype(dtype, copy=False))


def _restored_outputs(x: Any, outputs: Outputs, widest: np.dtype[Any]) -> Outputs:
    restore = _restorer(x, widest)
    return Outputs._make(None if each is None else restore(each) for each in outputs)


def _restored_gradients(dy: Any, gradients: Gradients, widest: np.dtype[Any]) -> Gradients:
    """The weights' gradients of a PyTorch call stay CuPy arrays, which is what `Weights` holds."""
    restore = _restorer(dy, widest)
    *arrays, weights = gradients
    if not _is_cuda_tensor(dy):
        weights = tuple(tuple(each.map(restore) for each in layer) for layer in weights)
    return Gradients._make([*(None if each is None else restore(each) for each in arrays), weights])
