"""PyTorch's recurrent modules, and any classes that behave as they do."""

import importlib
from dataclasses import dataclass

from rnnbench.peers.availability import why_missing, why_not_importable
from rnnops.errors import UnavailableError, import_extra
from rnnops.formats.torch import mode_of, why_no_mode
from rnnops.implementation import DifferentiableKernel, Precision
from rnnops.rnn import RNN

CLASS_NAMES = {"RNN_TANH": "RNN", "RNN_RELU": "RNN", "LSTM": "LSTM", "GRU": "GRU"}
PRECISIONS = {"cpu": ("float64", "float32"), "cuda": ("float32", "float16", "bfloat16")}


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
        if self.device == "cuda" and self.module == "torch.nn":
            from rnnbench.peers.torch_cuda import cudnn_details

            details |= cudnn_details(PRECISIONS["cuda"])
        return details

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision not in PRECISIONS[self.device]:
            return f"{self.name} is run in {', '.join(PRECISIONS[self.device])}, not {precision}"
        if reason := why_no_mode(rnn, "PyTorch"):
            return reason
        if rnn.projection_size >= rnn.hidden_size:
            return "PyTorch's projection must be narrower than the hidden state"
        name = CLASS_NAMES[mode_of(rnn)]
        if self.module != "torch.nn" and not self.unavailable() and not self._has_class(name):
            return f"{self.module} has no class named {name}"
        return None

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> DifferentiableKernel:
        if reason := self.unavailable():
            raise UnavailableError(reason)
        from rnnbench.peers.torch_cuda import CudaKernel
        from rnnbench.peers.torch_kernel import TorchKernel

        layer_type = getattr(importlib.import_module(self.module), CLASS_NAMES[mode_of(rnn)])
        kind = CudaKernel if self.device == "cuda" else TorchKernel
        return kind(layer_type, rnn, precision, threads)

    def _has_class(self, name: str) -> bool:
        return hasattr(importlib.import_module(self.module), name)


TORCH = TorchLayers("torch", "torch.nn", "cpu")
TORCH_CUDA = TorchLayers("torch-cuda", "torch.nn", "cuda")
