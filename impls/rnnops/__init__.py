"""What an RNN is, and the ways to compute one."""

import importlib
from typing import TYPE_CHECKING

from rnnops import math
from rnnops.cells import (
    Activation,
    Cell,
    DarknetCell,
    GRUCell,
    LiGRUCell,
    LSTMCell,
    MinGRUCell,
    MinLSTMCell,
    SLSTMCell,
    VanillaCell,
)
from rnnops.compiled import CompiledRNN, compile
from rnnops.errors import (
    BuildError,
    DeclarationError,
    DeviceMemoryError,
    Error,
    FormatError,
    InputError,
    UnavailableError,
    UnsupportedError,
)
from rnnops.implementation import Gradients, Implementation, Kernel, Outputs, Precision
from rnnops.rnn import RNN, Weights
from rnnops.stream import Stream

if TYPE_CHECKING:
    from rnnops.formats.cudnn import from_cudnn, to_cudnn
    from rnnops.formats.darknet import load_darknet
    from rnnops.formats.files import load
    from rnnops.formats.keras import from_keras
    from rnnops.formats.onnx import to_onnx
    from rnnops.formats.paddle import from_paddle, paddle_boot
    from rnnops.formats.state_dict import from_state_dict
    from rnnops.formats.torch import from_torch
    from rnnops.network import Dense, Network, Softmax

__all__ = [
    "RNN",
    "Activation",
    "BuildError",
    "Cell",
    "CompiledRNN",
    "DarknetCell",
    "DeclarationError",
    "Dense",
    "DeviceMemoryError",
    "Error",
    "FormatError",
    "GRUCell",
    "Gradients",
    "Implementation",
    "InputError",
    "Kernel",
    "LSTMCell",
    "LiGRUCell",
    "MinGRUCell",
    "MinLSTMCell",
    "Network",
    "Outputs",
    "Precision",
    "SLSTMCell",
    "Softmax",
    "Stream",
    "UnavailableError",
    "UnsupportedError",
    "VanillaCell",
    "Weights",
    "compile",
    "from_cudnn",
    "from_keras",
    "from_paddle",
    "from_state_dict",
    "from_torch",
    "load",
    "load_darknet",
    "math",
    "paddle_boot",
    "to_cudnn",
    "to_onnx",
]

# These wait until they are used, so that a program that only computes does not pay for them.
_MODULE_OF = {
    "Dense": "network",
    "Network": "network",
    "Softmax": "network",
    "from_cudnn": "formats.cudnn",
    "from_keras": "formats.keras",
    "from_paddle": "formats.paddle",
    "from_state_dict": "formats.state_dict",
    "from_torch": "formats.torch",
    "load": "formats.files",
    "load_darknet": "formats.darknet",
    "paddle_boot": "formats.paddle",
    "to_cudnn": "formats.cudnn",
    "to_onnx": "formats.onnx",
}

if not TYPE_CHECKING:  # a type checker would take every misspelt name for this

    def __getattr__(name):
        if name == "torch":  # it loads PyTorch
            return importlib.import_module("rnnops.torch")
        if name not in _MODULE_OF:
            raise AttributeError(f"module 'rnnops' has no attribute {name!r}")
        return getattr(importlib.import_module(f"rnnops.{_MODULE_OF[name]}"), name)

    def __dir__():
        return sorted({*globals(), *__all__})
