"""Where version 0.3.0 kept the cells.

Its pickles name this module, and its harness imports it when the gate runs that over this library.
"""

from rnnops.cells import (
    ACTIVATIONS,
    CLASSIC,
    DIFFERENTIABLE,
    Activation,
    Cell,
    DarknetCell,
    GRUCell,
    LSTMCell,
    VanillaCell,
    why_no_gradient,
)

__all__ = [
    "ACTIVATIONS",
    "CELLS",
    "DIFFERENTIABLE",
    "Activation",
    "Cell",
    "DarknetCell",
    "GRUCell",
    "LSTMCell",
    "VanillaCell",
    "why_no_gradient",
]

CELLS = CLASSIC
