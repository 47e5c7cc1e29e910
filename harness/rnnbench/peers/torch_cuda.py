"""The PyTorch kernel on a GPU, where torch.nn's layers are cuDNN's."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch
from torch import Tensor

from rnnbench.peers.torch_kernel import MakeLayer, TorchKernel
from rnnops.arrays import Array, on_gpu
from rnnops.errors import import_extra
from rnnops.implementation import Precision
from rnnops.rnn import RNN


def forbid_tf32() -> None:
    # PyTorch has two generations of this switch, and raises where it finds them at odds.
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.rnn.fp32_precision = "ieee"  # type: ignore[attr-defined]


@cache
def takes_cudnn(precision: str) -> bool:
    """Whether PyTorch really hands an LSTM of this type to cuDNN, by the graph that it records."""
    dtype = getattr(torch, precision)
    with warnings.catch_warnings(action="ignore"), torch.enable_grad():
        layer = torch.nn.LSTM(8, 8).to("cuda", dtype)
        y, _ = layer(torch.zeros(2, 8, 8, device="cuda", dtype=dtype))
    return "CudnnRnn" in y.grad_fn.name()


def cudnn_details(precisions: Iterable[str]) -> dict[str, str]:
    backend: Any = torch.backends.cudnn
    kernels = {
        f"{precision} kernels": "cuDNN" if takes_cudnn(precision) else "PyTorch's own, not cuDNN"
        for precision in precisions
    }
    return {
        "cuda": str(torch.version.cuda),
        "cudnn": str(backend.version()),
        "tf32": "off",
    } | kernels


class CudaKernel(TorchKernel):
    device = "cuda"

    def __init__(self, make_layer: MakeLayer, rnn: RNN, precision: Precision, threads: int) -> None:
        self._cupy = import_extra("cupy", "cuda")
        self._exchange = import_extra("rnnops.cuda.exchange", "cuda")
        forbid_tf32()
        super().__init__(make_layer, rnn, precision, threads)
        if isinstance(self._layer, torch.nn.RNNBase) and takes_cudnn(precision):
            # flatten_parameters passes over bfloat16, and cuDNN would copy it at every call.
            torch.backends.cudnn.CUDNN_TENSOR_DTYPES.add(self._dtype)
            with self._settings():
                self._layer.flatten_parameters()

    @contextmanager
    def _settings(self) -> Iterator[None]:
        """Work on CuPy's current stream, where the arguments were made."""
        pointer = self._cupy.cuda.get_current_stream().ptr
        cuda: Any = torch.cuda
        with cuda.stream(cuda.ExternalStream(pointer) if pointer else cuda.default_stream()):
            yield

    def _tensor(self, array: Array) -> Tensor:
        """cuDNN takes only contiguous arrays."""
        on_device = array if on_gpu(array) else self._cupy.asarray(array)
        tensor: Tensor = self._exchange.to_torch(self._cupy.ascontiguousarray(on_device))
        return tensor.to(self._dtype)

    def _array(self, tensor: Tensor, like: Array) -> Array:
        result = tensor.detach().to(getattr(torch, like.dtype.name)).contiguous()
        array: Array = self._exchange.to_cupy(result)
        return array
