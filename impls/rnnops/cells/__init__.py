"""The cells: everything about a recurrence except its weights, and their equations in C++."""

from pathlib import Path

from rnnops.cells.activations import ACTIVATIONS, DIFFERENTIABLE, RELU, SIGMOID, TANH, Activation
from rnnops.cells.base import Cell, option_names, why_no_gradient
from rnnops.cells.classic import OPTIONS, ClassicCell, is_usual, options_record, struct_name
from rnnops.cells.darknet import DarknetCell
from rnnops.cells.gru import GRUCell
from rnnops.cells.ligru import LiGRUCell
from rnnops.cells.lstm import LSTMCell
from rnnops.cells.mingru import MinGRUCell
from rnnops.cells.minlstm import MinLSTMCell
from rnnops.cells.printer import header
from rnnops.cells.program import Program
from rnnops.cells.slstm import SLSTMCell
from rnnops.cells.stepping import run_step
from rnnops.cells.tracing import require_as_traced, trace
from rnnops.cells.traits import Traits
from rnnops.cells.vanilla import VanillaCell

__all__ = [
    "ACTIVATIONS",
    "CLASSIC",
    "DIFFERENTIABLE",
    "HEADER_DIRECTORY",
    "OPTIONS",
    "RELU",
    "SHIPPED",
    "SIGMOID",
    "TANH",
    "Activation",
    "Cell",
    "DarknetCell",
    "GRUCell",
    "LSTMCell",
    "LiGRUCell",
    "MinGRUCell",
    "MinLSTMCell",
    "Program",
    "SLSTMCell",
    "Traits",
    "VanillaCell",
    "header",
    "is_usual",
    "option_names",
    "options_record",
    "require_as_traced",
    "run_step",
    "struct_name",
    "trace",
    "why_no_gradient",
]

HEADER_DIRECTORY = Path(__file__).parent

SHIPPED: dict[str, type[Cell]] = {
    kind.name: kind
    for kind in (
        *(VanillaCell, LSTMCell, GRUCell, DarknetCell),
        *(SLSTMCell, LiGRUCell, MinGRUCell, MinLSTMCell),
    )
}
CLASSIC = {name: kind for name, kind in SHIPPED.items() if issubclass(kind, ClassicCell)}
