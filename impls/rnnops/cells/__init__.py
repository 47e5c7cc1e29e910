"""The C++ cell equations, and what Python must know to call a kernel that includes them."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from rnnops.arrays import Array
from rnnops.options import ACTIVATIONS, Cell, DarknetCell, GRUCell

HEADER_DIRECTORY = Path(__file__).parent

_ACTIVATION = np.dtype([("kind", "i4"), ("alpha", "f4"), ("beta", "f4")])
# `Options` in cells.h
OPTIONS = np.dtype(
    [
        ("activations", _ACTIVATION, 3),
        ("clip", "f4"),
        ("coupled", "i4"),
        ("shortcut", "i4"),
        ("peepholes", "i4"),
    ]
)


@lru_cache(maxsize=256)
def options_record(cell: Cell, peepholes: bool) -> Array:
    """The cell's options as a read-only C struct."""
    record = np.zeros((), OPTIONS)
    for index, each in enumerate(cell.activations):
        record["activations"][index] = (list(ACTIVATIONS).index(each.kind), each.alpha, each.beta)
    for option in ("clip", "coupled", "shortcut"):
        record[option] = getattr(cell, option, 0) or 0
    record["peepholes"] = peepholes
    record.flags.writeable = False
    return record


@lru_cache(maxsize=256)
def is_usual(cell: Cell, peepholes: bool) -> bool:
    """Whether the kernels specialised for PyTorch's activations compute this cell."""
    usual = GRUCell(reset_after=cell.reset_after) if isinstance(cell, GRUCell) else type(cell)()
    return cell == usual and not peepholes and not isinstance(cell, DarknetCell)


def recurrent_sums(cell: Cell) -> tuple[int, ...]:
    """The sum that each gate of the recurrent product adds to: `recurrent_sum` in cells.h."""
    if isinstance(cell, DarknetCell):
        return (1,)
    if isinstance(cell, GRUCell) and cell.reset_after:
        return (0, 1, 3)
    return tuple(range(len(cell.gates)))
