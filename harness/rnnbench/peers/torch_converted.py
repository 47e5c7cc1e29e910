"""torch.nn's layers after `rnnops.torch.convert`: what a user of PyTorch would get."""

from dataclasses import dataclass

from rnnbench.peers.torch import TorchLayers, _stock_layer
from rnnops.cpu import NATIVE
from rnnops.errors import UnavailableError, import_extra
from rnnops.implementation import Kernel, Precision
from rnnops.rnn import RNN


@dataclass(frozen=True)
class ConvertedLayers(TorchLayers):
    """They have no `impl`, so they hand to torch.nn the calls that a user's would."""

    frozen: bool = False

    def unavailable(self) -> str | None:
        return super().unavailable() or NATIVE.unavailable()

    def build(self) -> str:
        return NATIVE.build()

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        if precision != "float32":
            return f"{self.name} is run in float32, not {precision}"
        return super().unsupported(rnn, precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> Kernel:
        if reason := self.unavailable():
            raise UnavailableError(reason)
        from rnnbench.peers.torch_converted_kernel import ConvertedKernel

        layer = _stock_layer(import_extra("torch", "torch").nn, rnn)
        return ConvertedKernel(layer, rnn, threads, self.frozen)


TORCH_CONVERTED = ConvertedLayers("torch-converted", "rnnops.torch", "cpu")
TORCH_FROZEN = ConvertedLayers("torch-frozen", "rnnops.torch", "cpu", frozen=True)
