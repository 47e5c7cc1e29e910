"""What an RNN is, and the ways to compute one."""

import importlib
from typing import TYPE_CHECKING

from rnnops.compiled import CompiledRNN, compile
from rnnops.errors import (
    BuildError,
    DeviceMemoryError,
    Error,
    FormatError,
    InputError,
    UnavailableError,
    UnsupportedError,
)
from rnnops.formats.cudnn import from_cudnn, to_cudnn
from rnnops.formats.files import load
from rnnops.formats.onnx import to_onnx
from rnnops.formats.torch import from_torch
from rnnops.implementation import Gradients, Implementation, Kernel, Outputs, Precision
from rnnops.options import Activation, Cell, DarknetCell, GRUCell, LSTMCell, VanillaCell
from rnnops.rnn import RNN, Weights
from rnnops.stream import Stream

__all__ = [
    "RNN",
    "Activation",
    "BuildError",
    "Cell",
    "CompiledRNN",
    "DarknetCell",
    "DeviceMemoryError",
    "Error",
    "FormatError",
    "GRUCell",
    "Gradients",
    "Implementation",
    "InputError",
    "Kernel",
    "LSTMCell",
    "Outputs",
    "Precision",
    "Stream",
    "UnavailableError",
    "UnsupportedError",
    "VanillaCell",
    "Weights",
    "compile",
    "from_cudnn",
    "from_torch",
    "load",
    "to_cudnn",
    "to_onnx",
]

if not TYPE_CHECKING:  # a type checker would take every misspelt name for this

    def __getattr__(name):
        """`rnnops.torch` loads PyTorch, so it waits until it is used."""
        if name != "torch":
            raise AttributeError(f"module 'rnnops' has no attribute {name!r}")
        return importlib.import_module("rnnops.torch")
