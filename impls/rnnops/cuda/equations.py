"""What a kernel is built to compute: a cell's C++ struct, and the sizes that follow from it."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from rnnops.cells import SHIPPED, Cell, GRUCell, SLSTMCell, header, struct_name

_PEEPHOLES = 3


class Form(Enum):
    """How a step is cut into rounds: `Form` in site.cuh."""

    SINGLE = "single"
    RESET_BEFORE = "reset_before"
    PROJECTED = "projected"


class Equations(NamedTuple):
    name: str  # for people
    struct: str
    header: str  # which defines the struct of a declared cell; else empty
    form: Form
    usual: bool
    heads: bool  # whether there may be several
    recurrent: bool
    differentiable: bool
    gates: int
    sums: int
    states: int  # besides h
    vectors: int
    reads_h: bool

    @classmethod
    def of(
        cls, cell: Cell, usual: bool, projection: bool = False, heads: bool = False
    ) -> "Equations":
        """Only steps of one round are short enough to gain from a build for the usual options."""
        traits = cell.traits
        form = Form.RESET_BEFORE if traits.reset_before else Form.SINGLE
        form = Form.PROJECTED if projection else form
        usual = usual and form is Form.SINGLE
        struct = struct_name(cell, usual).replace(" ", "")
        return cls(
            name=cell.name if traits.declared else struct,
            struct=struct,
            header=header(cell) if traits.declared else "",
            form=form,
            usual=usual,
            heads=heads,
            recurrent=cell.recurrent,
            differentiable=traits.no_gradient is None,
            gates=len(cell.gates),
            sums=traits.sums,
            states=len(cell.states),
            vectors=_PEEPHOLES if traits.takes_peepholes and not usual else len(cell.vectors),
            reads_h=traits.reads_h,
        )

    @property
    def tape_words(self) -> int:
        """The floats that training keeps of each step of a site: `Taped` in values.cuh."""
        return self.sums + self.reads_h + self.states

    @property
    def carry_words(self) -> int:
        """The floats that a site keeps between stepwise launches: the larger pass's `Carry`."""
        return 1 + self.states + self.sums + max(self.vectors, 1)


def shipped_equations() -> Iterator[Equations]:
    """Those of each cell that comes with rnnops. Only sLSTM is commonly given several heads."""
    for cell in (*(kind() for kind in SHIPPED.values()), GRUCell(reset_after=False)):
        yield from dict.fromkeys(Equations.of(cell, each) for each in (cell.traits.usual, False))
        if cell.traits.takes_projection:
            yield Equations.of(cell, usual=False, projection=True)
    yield Equations.of(SLSTMCell(), usual=False, heads=True)
