"""PyTorch's layers after `quantize_dynamic`."""

import warnings
from typing import Any

import torch

from rnnbench.peers.torch_kernel import MakeLayer, TorchKernel
from rnnops.errors import UnsupportedError
from rnnops.rnn import RNN


def cpu_details() -> dict[str, str]:
    return {"int8": f"dynamic quantisation, on the {torch.backends.quantized.engine} engine"}


class Int8Kernel(TorchKernel):
    def __init__(self, make_layer: MakeLayer, rnn: RNN, threads: int) -> None:
        super().__init__(make_layer, rnn, "float32", threads)
        self._float_cells = super()._cells()
        (self._layer,) = _quantised([self._layer])

    def vjp(self, *_: Any) -> Any:
        raise UnsupportedError("PyTorch's int8 layers have no backward pass")

    def _cells(self) -> list[Any]:
        return _quantised(self._float_cells)


def _quantised(modules: list[Any]) -> list[Any]:
    quantization: Any = torch.ao.quantization
    with warnings.catch_warnings(action="ignore"):  # its successor has no recurrent layers
        return list(quantization.quantize_dynamic(torch.nn.Sequential(*modules), inplace=True))
