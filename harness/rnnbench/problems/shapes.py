"""An RNN's sizes and options, and the work and memory that follow from them."""

from dataclasses import dataclass, fields, replace
from typing import Any

from rnnbench.problems.tokens import NAMED_ACTIVATIONS, Recipe
from rnnops import RNN, Cell, InputError
from rnnops.rnn import Direction

CLIP = 0.7
MAX_VALUES = 500_000_000  # weights and pre-activations of one workload, checked in float64
MAX_LAYER_STEPS = 1_000_000

_CELL_OPTIONS = ("clip", "coupled", "reset_after", "shortcut")


@dataclass(frozen=True)
class Shape:
    """An RNN without its weights."""

    cell: Cell
    inputs: int  # the width of x
    hidden: int
    layers: int
    direction: Direction
    bias: bool = True
    peepholes: bool = False
    projection: int = 0
    heads: int = 1
    projected: bool = False
    reverse_cell: Cell | None = None

    @classmethod
    def of(cls, rnn: RNN) -> "Shape":
        return cls(
            *(rnn.cell, rnn.input_size, rnn.hidden_size, rnn.num_layers, rnn.direction),
            *(rnn.has_bias, rnn.has_peepholes, rnn.projection_size, rnn.heads, rnn.projected),
            rnn.reverse_cell,
        )

    @classmethod
    def described_by(cls, recipe: Recipe, cell: Cell) -> "Shape":
        """`cell` is the one that the recipe names, without the recipe's options."""
        if fault := _size_fault(recipe) or _option_fault(recipe, cell):
            raise InputError(fault)
        own = recipe.reverse_activations
        return cls(
            _with_options(cell, recipe, recipe.activations),
            len(cell.gates) * recipe.hidden if recipe.projected else recipe.inputs,
            *(recipe.hidden, recipe.layers, recipe.direction, recipe.bias, recipe.peepholes),
            *(recipe.projection, recipe.heads, recipe.projected),
            _with_options(cell, recipe, own) if own else None,
        )

    def random(self, seed: int) -> RNN:
        return RNN.random(
            *(self.cell, self.inputs, self.hidden, self.layers),
            direction=self.direction,
            bias=self.bias,
            peepholes=self.peepholes,
            projection_size=self.projection,
            heads=self.heads,
            projected=self.projected,
            reverse_cell=self.reverse_cell,
            seed=seed,
        )

    @property
    def cells(self) -> tuple[Cell, ...]:
        return (self.cell, self.reverse_cell) if self.reverse_cell else (self.cell,)

    @property
    def directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def passes(self) -> int:
        """Over the sequence: one for each direction of each layer."""
        return self.layers * self.directions

    @property
    def recurrent_weights(self) -> int:
        """Those of one pass that multiply the last state. Unused ones do not count."""
        columns = (self.projection or self.hidden) // self.heads
        return self._rows * columns if self.cell.recurrent else 0

    @property
    def weights(self) -> int:
        """All that one step of one row multiplies by."""
        above = (self.layers - 1) * self.directions * (self.projection or self.hidden)
        of_inputs = 0 if self.projected else self.directions * self._rows * (self.inputs + above)
        return of_inputs + self.passes * (self.recurrent_weights + self.projection * self.hidden)

    def activations(self, steps: int, batch: int) -> int:
        """The inputs and pre-activations of one call."""
        return steps * batch * (self.passes * len(self.cell.gates) * self.hidden + self.inputs)

    @property
    def _rows(self) -> int:
        return (len(self.cell.gates) - self.cell.traits.idle_gates) * self.hidden


def word_options(cell: Cell) -> list[str]:
    """The cell's options that a word of a token sets. Those of a declared cell are its own."""
    own = () if cell.traits.declared else fields(cell)
    return [each.name for each in own if each.name in _CELL_OPTIONS]


def _with_options(cell: Cell, recipe: Recipe, activations: tuple[str, ...]) -> Cell:
    options: dict[str, Any] = {
        name: CLIP if name == "clip" else value
        for name, value in recipe.options().items()
        if name in _CELL_OPTIONS
    }
    for option, name in zip(cell.activation_options(), activations, strict=False):
        options[option] = NAMED_ACTIVATIONS[name]
    return replace(cell, **options) if options else cell


def _size_fault(recipe: Recipe) -> str | None:
    if recipe.projected and (recipe.inputs or recipe.layers > 1):
        return "noih is for one layer, and takes no i: the cell's gates give the input's width"
    if min(recipe.projected or recipe.inputs, recipe.hidden, recipe.layers, recipe.heads) < 1:
        return "inputs, hidden units, layers and heads start at 1"
    if recipe.hidden % recipe.heads:
        return f"{recipe.hidden} units cannot be shared out among {recipe.heads} heads"
    if recipe.heads > 1 and (recipe.projection or not recipe.reset_after):
        return "heads go with neither a projection nor the reset before the product"
    return None


def _option_fault(recipe: Recipe, cell: Cell) -> str | None:
    traits, count = cell.traits, len(cell.activation_options())
    takes = {name: name in word_options(cell) for name in _CELL_OPTIONS} | {
        "peepholes": traits.takes_peepholes,
        "projection": traits.takes_projection,
        "heads": cell.recurrent,
        "activations": count > 0,
        "reverse_activations": count > 0,
    }
    for option in recipe.options():
        if not takes.get(option, True):
            return f"the {recipe.cell} cell has no {option} option"
    for names in (recipe.activations, recipe.reverse_activations):
        if names and (len(names) != count or not NAMED_ACTIVATIONS.keys() >= set(names)):
            return f"expected {count} activations out of {', '.join(NAMED_ACTIVATIONS)}"
    if recipe.reverse_activations and recipe.directions == 1:
        return "only a bidirectional RNN has reverse activations"
    return None


def why_too_large(shape: Shape, steps: int, batch: int) -> str | None:
    if (values := shape.weights + shape.activations(steps, batch)) > MAX_VALUES:
        return f"holds {values:,} values; the limit is {MAX_VALUES:,}"
    if steps * shape.layers > MAX_LAYER_STEPS:
        return f"has over {MAX_LAYER_STEPS:,} steps in all its layers"
    return None


def check_size(text: str, shape: Shape, steps: int, batch: int) -> None:
    if reason := why_too_large(shape, steps, batch):
        raise InputError(f"shape {text!r} {reason}")
