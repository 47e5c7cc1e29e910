"""Drop-in replacements for torch.nn's LSTM, GRU and RNN.

Each gives the package as its module, since that name is written into users' pickles.
"""

from collections.abc import Iterator

import torch

import rnnops
from rnnops.arrays import Array
from rnnops.formats.torch import assemble
from rnnops.torch.fused import FusedLayer


class DropIn(FusedLayer, torch.nn.RNNBase):
    """Replaces the computation, and inherits everything about the parameters."""

    _HOW_TO_EXPORT = "load the state dict into torch.nn's own layer, or export with rnnops.to_onnx"

    @property
    def _has_cell_state(self) -> bool:
        return self.mode == "LSTM"

    def _assemble_rnn(self, arrays: Iterator[Array], dropout: float) -> rnnops.RNN:
        return assemble(self, arrays, dropout)


class LSTM(DropIn, torch.nn.LSTM):
    """`torch.nn.LSTM`, with the keyword arguments `impl`, `precision` and `threads` besides."""

    __module__ = "rnnops.torch"


class GRU(DropIn, torch.nn.GRU):
    """`torch.nn.GRU`, with the keyword arguments `impl`, `precision` and `threads` besides."""

    __module__ = "rnnops.torch"


class RNN(DropIn, torch.nn.RNN):
    """`torch.nn.RNN`, with the keyword arguments `impl`, `precision` and `threads` besides."""

    __module__ = "rnnops.torch"
