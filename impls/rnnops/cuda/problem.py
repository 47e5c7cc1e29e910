"""One pass over one layer, as the matrix products that a step is made of."""

from functools import lru_cache
from typing import NamedTuple

from rnnops.cells import Cell, is_usual
from rnnops.cuda.arguments import CHUNK_BYTES, Format
from rnnops.cuda.equations import Equations, Form


class Matrix(NamedTuple):
    """`gates` x `width` outputs from `depth` inputs; some rows of one of a layer's weights."""

    gates: int
    width: int
    depth: int
    weight: str
    offset: int = 0  # of its first number in that weight

    @property
    def outputs(self) -> int:
        return self.gates * self.width

    def transposed(self) -> "Matrix":
        return self._replace(gates=1, width=self.depth, depth=self.outputs)


class LayerProblem(NamedTuple):
    """Sizes and matrices are those of one head."""

    cells: tuple[Cell, ...]  # by direction
    reversed: tuple[bool, ...]
    peepholes: bool
    heads: int
    hidden: int
    state: int
    number: Format
    equations: Equations
    backward: bool
    matrices: tuple[Matrix, ...]  # by round; none if the cell is not recurrent

    @property
    def directions(self) -> int:
        return len(self.cells)

    @property
    def chains(self) -> int:
        """The recurrences that are independent of each other: one for each direction and head."""
        return self.directions * self.heads

    @property
    def units(self) -> int:
        """The hidden units of all heads."""
        return self.heads * self.hidden

    @property
    def gate_rows(self) -> int:
        return self.equations.gates * self.units

    @property
    def width(self) -> int:
        """The sites in a row of a chain."""
        return max(self.hidden, self.state)

    @property
    def per_chunk(self) -> int:
        return CHUNK_BYTES // self.number.size

    def pitch(self, matrix: Matrix) -> int:
        """The numbers that one of the matrix's vectors takes in global memory."""
        return round_up(matrix.depth, self.per_chunk)


@lru_cache(maxsize=256)
def problems_for(
    cells: tuple[Cell, ...],
    reverse: tuple[bool, ...],
    peepholes: bool,
    hidden: int,
    projection: int,
    number: Format,
    heads: int = 1,
) -> tuple[LayerProblem, LayerProblem]:
    """The forward pass and the backward one."""
    usual = all(is_usual(each, peepholes) for each in cells)
    equations = Equations.of(cells[0], usual, projection > 0, heads > 1)
    hidden //= heads
    state = projection or hidden
    matrices = [Matrix(equations.gates, hidden, state, "weight_hh")] if equations.recurrent else []
    if equations.form is Form.PROJECTED:
        matrices.append(Matrix(1, state, hidden, "projection"))
    elif equations.form is Form.RESET_BEFORE:
        gates = Matrix(2, hidden, hidden, "weight_hh")
        matrices = [gates, gates._replace(gates=1, offset=gates.outputs * hidden)]
    forward = LayerProblem(
        cells, reverse, peepholes, heads, hidden, state, number, equations, False, tuple(matrices)
    )
    transposed = tuple(matrix.transposed() for matrix in reversed(matrices))
    return forward, forward._replace(backward=True, matrices=transposed)


def pieces(total: int, size: int) -> int:
    return -(-total // size)


def round_up(value: int, multiple: int) -> int:
    return pieces(value, multiple) * multiple
