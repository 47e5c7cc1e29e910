"""A case is a recipe for an RNN, its inputs and a way to call it. Its token spells it out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from rnnbench.problems.cells import CellLike, NamedCell, find_cell, named_cells, shipped_cells
from rnnbench.problems.shapes import Shape
from rnnbench.problems.tiling import Tiling
from rnnbench.problems.tokens import (
    CONCURRENT_CALLS,
    SOAK_CALLS,
    Check,
    Recipe,
    States,
    Values,
    read_token,
)
from rnnops import RNN, InputError

MAX_SIZE = 10**11  # multiply-adds; the reference would take minutes
MAX_VALUES = 10**8  # weights and pre-activations, which the reference holds in memory
MAX_CELL_STEPS = 10**5  # that the reference runs

_MANY_CALLS: dict[str, int] = {Check.SOAK: SOAK_CALLS, Check.CONCURRENT: CONCURRENT_CALLS}
_NOT_PERIODIC = (Values.SILENCE, Values.NAN, Values.INFINITE, Values.NAN_PADDING)


@dataclass(frozen=True)
class Case(Recipe):
    """A recipe that makes sense, such as lstm-t5n3i4h6-l2-bi-peep-ragged."""

    own_cell: NamedCell | None = None  # a user's, which `cell` names
    # Whether the user chose it, and not the default set. Only then must an implementation that
    # is not `extended` say for itself whether it takes a declared cell, heads or projected input.
    requested: bool = field(default=True, compare=False)

    def __post_init__(self) -> None:
        try:
            self._require_sense()
        except InputError as error:
            raise InputError(f"case {self.token}: {error}") from None

    @classmethod
    def parse(cls, token: str, cells: Iterable[CellLike] = ()) -> "Case":
        """`cells` are those that the token may name, besides the ones of rnnops."""
        recipe = read_token(token)
        own = (each for each in named_cells(cells) if each.word == recipe.cell)
        return cls.of(recipe, next(own, None))

    @classmethod
    def of(cls, recipe: Recipe, named: NamedCell | None, requested: bool = True) -> "Case":
        own = None if recipe.cell in shipped_cells() else named
        return cls(**vars(recipe), own_cell=own, requested=requested)

    @property
    def named_cell(self) -> NamedCell:
        return self.own_cell or find_cell(self.cell)

    @cached_property
    def shape(self) -> Shape:
        return Shape.described_by(self, self.named_cell.cell)

    @property
    def size(self) -> int:
        """The multiply-adds of one forward call, or of all if it is a check of very many.

        An empty input counts as one step of one row.
        """
        calls = _MANY_CALLS.get(self.check.manner, 1)
        return max(self.steps * self.batch, 1) * self._weight_count * calls

    @property
    def given_rnn(self) -> RNN | None:
        """The weights to use in place of random ones."""
        return None

    @property
    def tiling(self) -> Tiling | None:
        """How the case is made of a small one, if it is tiled and large enough for that."""
        if self.check.manner != Check.TILED:
            return None
        ways = (self.check.trains or self.direction != other for other in ("reverse", "forward"))
        tiling = Tiling.of(self.steps, self.batch, *ways)
        return tiling if self.steps * self.batch and any(each.added for each in tiling) else None

    @property
    def cell_steps(self) -> int:
        return self.steps * self.layers * self.directions

    @property
    def differentiable(self) -> bool:
        return not any(cell.traits.no_gradient for cell in self.shape.cells)

    @property
    def meets_kinks(self) -> bool:
        """Whether it takes gradients through a function whose slope jumps, such as ReLU."""
        return self.check.trains and any(cell.traits.kinks for cell in self.shape.cells)

    @cached_property
    def _weight_count(self) -> int:
        """Unused ones too. A cell with no matrix at all counts one for each unit."""
        return replace(self.shape, cell=self.named_cell.cell).weights or self.hidden

    def _require_sense(self) -> None:
        cell = self.shape.cell
        if min(self.steps, self.batch, self.seed) < 0 or not 0 <= self.dropout_percent <= 100:
            raise InputError("steps, rows and the seed start at 0, and dropout is a percentage")
        per_step = max(len(cell.gates), 4) * self.hidden + self.inputs
        steps_solved = (self.tiling.steps.small if self.tiling else self.steps) * self.directions
        if (
            self.size > MAX_SIZE
            or max(self.cell_steps, 1) * self.batch * per_step + self._weight_count > MAX_VALUES
            or max(steps_solved, 1) * self.layers > MAX_CELL_STEPS
        ):
            raise InputError(
                f"too large; the limits are {MAX_SIZE:.0e} multiply-adds, {MAX_VALUES:.0e} values "
                f"and {MAX_CELL_STEPS} steps over all layers"
            )
        if self.states is States.C_ONLY and not cell.states:
            raise InputError(f"the {self.cell} cell has no state but h")
        if self.check in (Check.CHUNKS, Check.RESTARTS) and self.direction != "forward":
            raise InputError("only a forward RNN can be run in pieces")
        if self.check in (Check.CHUNKS, Check.RESTARTS, Check.ROWS) and not self.steps * self.batch:
            raise InputError("an empty input cannot be cut into pieces")
        if self.values is Values.COUNTING and self.cell != "lstm":
            raise InputError("only the lstm cell can count")
        if self.check is Check.OWN_MASK and not (self.layers > 1 and self.dropout_percent):
            raise InputError("grad.mask needs two layers or more, and dropout")
        if self.check.manner == Check.TILED and self.values in _NOT_PERIODIC:
            raise InputError(f"an input with {self.values} cannot be tiled")
        if self.check is Check.TILED_GRADIENTS and self.dropout_percent:
            raise InputError("a dropout mask cannot be tiled")
        if self.check.trains and not self.differentiable:
            raise InputError("the reference has no gradients for this cell")
