"""PyTorch layers that run the fused kernels."""

from typing import TYPE_CHECKING

from rnnops.errors import import_extra

if not TYPE_CHECKING:
    import_extra("torch", "torch")  # for the remedy, where the imports below would give none

from rnnops.torch.conversion import convert, revert
from rnnops.torch.drop_in import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNCell
from rnnops.torch.recurrent import Recurrent

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNCell", "Recurrent", "convert", "revert"]
