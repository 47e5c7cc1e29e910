"""A converted layer, driven by the code that drives torch.nn's."""

from typing import Any

from rnnbench.peers.adapter import RuntimeCall
from rnnbench.peers.torch_kernel import MakeLayer, TorchKernel
from rnnops.errors import UnsupportedError
from rnnops.rnn import RNN
from rnnops.torch import convert, revert


class ConvertedKernel(TorchKernel):
    def __init__(self, make_layer: MakeLayer, rnn: RNN, threads: int, frozen: bool) -> None:
        super().__init__(make_layer, rnn, "float32", threads)
        self._frozen = frozen
        convert(self._layer, frozen=frozen)

    def runtime_training(self, *arguments: Any) -> RuntimeCall:
        if self._frozen:
            raise UnsupportedError("freezing changes nothing in training")
        return super().runtime_training(*arguments)

    def _cells(self) -> list[Any]:
        """Wherever torch.nn would be timed with its cells, those cells converted."""
        revert(self._layer)
        cells = super()._cells()
        convert(self._layer, frozen=self._frozen)
        return [convert(cell, frozen=self._frozen) for cell in cells]
