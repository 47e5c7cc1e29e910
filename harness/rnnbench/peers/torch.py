"""PyTorch's recurrent modules, and any classes that behave as they do."""

import importlib
from dataclasses import dataclass
from functools import partial
from typing import Any

from rnnbench.peers.availability import why_missing, why_not_importable
from rnnops.errors import UnavailableError, import_extra
from rnnops.formats.torch import mode_of, why_no_mode
from rnnops.implementation import Implementation, Kernel, Precision, device_of
from rnnops.rnn import RNN

CLASS_NAMES = {"RNN_TANH": "RNN", "RNN_RELU": "RNN", "LSTM": "LSTM", "GRU": "GRU"}
PRECISIONS = {"cpu": ("float64", "float32"), "cuda": ("float32", "float16", "bfloat16")}
_STOCK_ONLY = ("bfloat16", "int8")  # on a CPU. Other classes cannot say whether they have these


@dataclass(frozen=True)
class TorchLayers:
    """The classes `LSTM`, `GRU` and `RNN` of one module, on one device."""

    name: str
    module: str
    device: str

    def unavailable(self) -> str | None:
        if reason := why_missing("torch", "torch"):
            return reason
        if self.module != "torch.nn":
            if reason := why_not_importable(self.module):
                return reason
            if not any(map(self._has_class, CLASS_NAMES.values())):
                return f"{self.module} has no class named LSTM, GRU or RNN"
        if self.device == "cpu":
            return None
        if reason := why_missing("cuda", "cupy"):
            return reason
        if not import_extra("torch", "torch").cuda.is_available():
            return "PyTorch finds no GPU. It needs an NVIDIA driver and a CUDA build of torch"
        return None

    def details(self) -> dict[str, str]:
        details = {"torch": str(import_extra("torch", "torch").__version__)}
        if self._is_stock_on_cpu:
            from rnnbench.peers.torch_int8 import cpu_details

            details |= cpu_details()
        elif self.module == "torch.nn":
            from rnnbench.peers.torch_cuda import cudnn_details

            details |= cudnn_details(PRECISIONS["cuda"])
        return details

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        precisions = PRECISIONS[self.device] + (_STOCK_ONLY if self._is_stock_on_cpu else ())
        if precision not in precisions:
            return f"{self.name} is run in {', '.join(precisions)}, not {precision}"
        if reason := why_no_mode(rnn, "PyTorch"):
            return reason
        if rnn.projection_size >= rnn.hidden_size:
            return "PyTorch's projection must be narrower than the hidden state"
        name = CLASS_NAMES[mode_of(rnn)]
        if precision == "int8" and (name == "RNN" or rnn.projection_size or not rnn.has_bias):
            return "PyTorch has int8 only for the GRU and LSTM, with biases and no projection"
        if self.module != "torch.nn" and not self.unavailable() and not self._has_class(name):
            return f"{self.module} has no class named {name}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        if reason := self.unavailable():
            raise UnavailableError(reason)
        layer_type = getattr(importlib.import_module(self.module), CLASS_NAMES[mode_of(rnn)])
        return _kernel(layer_type, self.device, rnn, precision, threads)

    @property
    def _is_stock_on_cpu(self) -> bool:
        return (self.module, self.device) == ("torch.nn", "cpu")

    def _has_class(self, name: str) -> bool:
        return hasattr(importlib.import_module(self.module), name)


@dataclass(frozen=True)
class AsTorchLayers:
    """An implementation behind `rnnops.torch`, driven by the code that drives `torch.nn`."""

    inner: Implementation

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def device(self) -> str:
        return device_of(self.inner)

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        return self.inner.unsupported(rnn, precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        layer_type = getattr(import_extra("rnnops.torch", "torch"), CLASS_NAMES[mode_of(rnn)])
        ours = partial(layer_type, impl=self.inner, precision=precision, threads=threads)
        return _kernel(ours, self.device, rnn, precision, threads)


def _kernel(layer_type: Any, device: str, rnn: RNN, precision: Precision, threads: int) -> Kernel:
    from rnnbench.peers.torch_cuda import CudaKernel
    from rnnbench.peers.torch_int8 import Int8Kernel
    from rnnbench.peers.torch_kernel import TorchKernel

    if precision == "int8":
        return Int8Kernel(layer_type, rnn, threads)
    return (CudaKernel if device == "cuda" else TorchKernel)(layer_type, rnn, precision, threads)


TORCH = TorchLayers("torch", "torch.nn", "cpu")
TORCH_CUDA = TorchLayers("torch-cuda", "torch.nn", "cuda")
