"""PyTorch's recurrent modules and loops, and any classes that behave as its modules do."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from rnnbench.peers.adapter import Modes, Runtime
from rnnbench.peers.availability import why_missing, why_not_importable
from rnnops.errors import UnavailableError, UnsupportedError, import_extra
from rnnops.formats.torch import mode_of, why_no_mode
from rnnops.implementation import Implementation, Kernel, Precision, device_of
from rnnops.rnn import RNN

CLASS_NAMES = {"RNN_TANH": "RNN", "RNN_RELU": "RNN", "LSTM": "LSTM", "GRU": "GRU"}
PRECISIONS = {"cpu": ("float64", "float32"), "cuda": ("float32", "float16", "bfloat16")}
_STOCK_ONLY = ("bfloat16", "int8")  # on a CPU. Other classes cannot say whether they have these


@dataclass(frozen=True)
class TorchLayers(Runtime):
    """The classes `LSTM`, `GRU` and `RNN` of one module, on one device.

    PyTorch itself, on the CPU, also runs every declared cell, as a loop over the steps.
    """

    name: str
    module: str
    device: str

    @property
    def extended(self) -> bool:
        return self._is_stock_on_cpu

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

            details |= cudnn_details(each for each in PRECISIONS["cuda"] if not _gpu_lacks(each))
        return details

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        precisions = PRECISIONS[self.device] + (_STOCK_ONLY if self._is_stock_on_cpu else ())
        if precision not in precisions:
            return f"{self.name} is run in {', '.join(precisions)}, not {precision}"
        if self.device == "cuda" and (reason := _gpu_lacks(precision)):
            return reason
        if self._loops(rnn):
            return "PyTorch has no int8 for a declared cell" if precision == "int8" else None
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
        if self._loops(rnn):
            from rnnbench.peers.torch_loop import LoopKernel

            return LoopKernel(rnn, precision, threads)
        layer = _stock_layer(importlib.import_module(self.module), rnn)
        layer = _in_modes(layer, rnn, self.modes)
        return _kernel(layer, self.device, rnn, precision, threads, self.modes)

    def _loops(self, rnn: RNN) -> bool:
        extension = getattr(rnn, "extension", None)  # a gate's base may be rnnops 0.3.0
        return self._is_stock_on_cpu and bool(extension) and rnn.cell.traits.declared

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

    @property
    def extended(self) -> bool:
        return getattr(self.inner, "extended", False)

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if rnn.direction == "reverse" or rnn.reverse_cell is not None:
            return "a PyTorch layer has one cell, and runs it forward or in both directions"
        return self.inner.unsupported(rnn, precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        layers = import_extra("rnnops.torch", "torch")
        layer = (_any_layer if why_no_mode(rnn, "PyTorch") else _stock_layer)(layers, rnn)
        ours = partial(layer, impl=self.inner, precision=precision, threads=threads)
        return _kernel(ours, self.device, rnn, precision, threads)


def _gpu_lacks(precision: str) -> str | None:
    from rnnops.cuda import availability

    # A gate's base may be rnnops 0.3.0, which takes no GPU that lacks a precision.
    why: Callable[[str], str | None] = getattr(availability, "why_gpu_lacks", lambda _: None)
    return why(precision)


def _stock_layer(module: ModuleType, rnn: RNN) -> Callable[..., Any]:
    """What makes the module's LSTM, GRU or RNN with this RNN's sizes."""
    options = _layer_options(rnn)
    if mode_of(rnn) == "RNN_RELU":
        options["nonlinearity"] = "relu"
    layer_type = getattr(module, CLASS_NAMES[mode_of(rnn)])
    return partial(layer_type, rnn.input_size, rnn.hidden_size, **options)


def _in_modes(make_layer: Callable[..., Any], rnn: RNN, modes: Modes) -> Callable[..., Any]:
    """A class that will not be made with an option does not claim it."""
    dropout = modes.dropout and rnn.num_layers > 1 and rnn.dropout
    asked = {"batch_first": modes.batch_first, "dropout": dropout}
    if not (options := {name: value for name, value in asked.items() if value}):
        return make_layer

    def make() -> Any:
        try:
            return make_layer(**options)
        except (TypeError, ValueError, NotImplementedError, AssertionError) as error:
            make_layer()  # which raises if the options are not to blame
            raise UnsupportedError(f"its class refuses {' or '.join(options)}: {error}") from error

    return make


def _any_layer(module: ModuleType, rnn: RNN) -> Callable[..., Any]:
    """The same for `Recurrent`."""
    if not hasattr(module, "Recurrent"):  # a gate's base may be rnnops 0.3.0
        raise UnsupportedError(why_no_mode(rnn, "PyTorch"))
    options = _layer_options(rnn)
    options |= {"heads": rnn.heads, "projected": rnn.projected, "peepholes": rnn.has_peepholes}
    return partial(module.Recurrent, rnn.cell, rnn.input_size, rnn.hidden_size, **options)


def _layer_options(rnn: RNN) -> dict[str, Any]:
    return {
        "num_layers": rnn.num_layers,
        "bias": rnn.has_bias,
        "bidirectional": rnn.num_directions == 2,
    } | ({"proj_size": rnn.projection_size} if rnn.projection_size else {})


def _kernel(
    make_layer: Callable[[], Any],
    device: str,
    rnn: RNN,
    precision: Precision,
    threads: int,
    modes: Modes | None = None,
) -> Kernel:
    from rnnbench.peers.torch_cuda import CudaKernel
    from rnnbench.peers.torch_int8 import Int8Kernel
    from rnnbench.peers.torch_kernel import TorchKernel

    kind = CudaKernel if device == "cuda" else TorchKernel
    kernel = (
        Int8Kernel(make_layer, rnn, threads)
        if precision == "int8"
        else kind(make_layer, rnn, precision, threads)
    )
    kernel.modes = modes or Modes()
    return kernel


TORCH = TorchLayers("torch", "torch.nn", "cpu")
TORCH_CUDA = TorchLayers("torch-cuda", "torch.nn", "cuda")
