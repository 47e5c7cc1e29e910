"""What the four classic cells share. Their equations are written by hand, and twice: in
reference/cells.py and in cells.h."""

from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from rnnops.arrays import Array
from rnnops.cells.activations import ACTIVATIONS, DIFFERENTIABLE, Activation, is_finite
from rnnops.cells.base import Cell
from rnnops.cells.traits import Traits
from rnnops.errors import DeclarationError, InputError

_SMOOTH = ("sigmoid", "tanh", "affine", "scaled_tanh", "softsign", "softplus")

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


@dataclass(frozen=True)
class ClassicCell(Cell):
    """Wherever one takes an `Activation`, the name of its kind will do."""

    gates: ClassVar[str]  # one letter per block of rows in the weights

    def __init_subclass__(cls, **keywords: Any) -> None:
        # Kernels and exporters would take a subclass's own defaults for PyTorch's.
        for base in cls.__bases__:
            if base is not ClassicCell and issubclass(base, ClassicCell):
                raise DeclarationError(
                    f"{cls.__name__} extends a cell whose equations are built in; expected a "
                    f"subclass of rnnops.Cell itself. For other options, call {base.__name__}(...)"
                )
        super().__init_subclass__(**keywords)

    def __post_init__(self) -> None:
        for option in self.activation_options():
            value = getattr(self, option)
            if not isinstance(value, Activation):
                object.__setattr__(self, option, Activation(value))
        for option in (field.name for field in fields(self) if field.type is bool):
            if (value := getattr(self, option)) not in (True, False):
                raise InputError(f"{option} is {value!r}; expected True or False")
        clip = getattr(self, "clip", None)
        if clip is not None and not (is_finite(clip) and clip > 0):
            raise InputError(f"clip is {clip!r}; expected a positive number or None")

    @classmethod
    def activation_options(cls) -> tuple[str, ...]:
        return tuple(f.name for f in fields(cls) if f.name.endswith("activation"))

    @property
    def traits(self) -> Traits:
        return _traits_of(self)

    def own_traits(self) -> dict[str, Any]:
        """Those that do not follow from the gates and the activations."""
        raise NotImplementedError

    def struct(self, usual: str) -> str:
        """Its name in cells.h. `usual` is true or false."""
        raise NotImplementedError


@lru_cache(maxsize=1024)
def _traits_of(cell: ClassicCell) -> Traits:
    kinds = [each.kind for each in cell.activations]
    rare = next((kind for kind in kinds if kind not in DIFFERENTIABLE), None)
    shared: dict[str, Any] = {
        "recurrent_sums": tuple(range(len(cell.gates))),
        "kinks": bool(getattr(cell, "clip", None)) or any(kind not in _SMOOTH for kind in kinds),
        "no_gradient": rare and f"the {rare} activation has no backward pass",
        "usual": cell == type(cell)(),
    }
    traits = shared | cell.own_traits()
    return Traits(sums=max(traits["recurrent_sums"]) + 1, **traits)


@lru_cache(maxsize=256)
def options_record(cell: Cell, peepholes: bool) -> Array:
    """The cell's options as a read-only C struct. Those of a declared cell are in its header."""
    record = np.zeros((), OPTIONS)
    for index, each in enumerate(cell.activations):
        record["activations"][index] = (list(ACTIVATIONS).index(each.kind), each.alpha, each.beta)
    for option in ("clip", "coupled", "shortcut") if isinstance(cell, ClassicCell) else ():
        record[option] = getattr(cell, option, 0) or 0
    record["peepholes"] = peepholes
    record.flags.writeable = False
    return record


def is_usual(cell: Cell, peepholes: bool) -> bool:
    """Whether the kernels specialised for PyTorch's activations compute this cell."""
    return cell.traits.usual and not peepholes


def struct_name(cell: Cell, usual: bool) -> str:
    """The C++ struct with the cell's equations: in cells.h, or else in the cell's `header`."""
    return cell.struct(str(usual).lower()) if isinstance(cell, ClassicCell) else "Declared"
