"""An RNN's sizes and options, and the work and memory that follow from them."""

from dataclasses import dataclass

from rnnops import RNN, Cell, InputError
from rnnops.rnn import Direction

MAX_VALUES = 500_000_000  # weights and pre-activations of one workload, checked in float64
MAX_LAYER_STEPS = 1_000_000


@dataclass(frozen=True)
class Shape:
    """An RNN without its weights."""

    cell: Cell
    inputs: int
    hidden: int
    layers: int
    direction: Direction
    bias: bool = True
    peepholes: bool = False
    projection: int = 0

    @classmethod
    def of(cls, rnn: RNN) -> "Shape":
        sizes = (rnn.input_size, rnn.hidden_size, rnn.num_layers)
        return cls(
            rnn.cell, *sizes, rnn.direction, rnn.has_bias, rnn.has_peepholes, rnn.projection_size
        )

    def random(self, seed: int) -> RNN:
        return RNN.random(
            self.cell,
            self.inputs,
            self.hidden,
            self.layers,
            direction=self.direction,
            bias=self.bias,
            peepholes=self.peepholes,
            projection_size=self.projection,
            seed=seed,
        )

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
        return self._rows * (self.projection or self.hidden)

    @property
    def weights(self) -> int:
        """All that one step of one row multiplies by."""
        above = (self.layers - 1) * self.directions * (self.projection or self.hidden)
        of_inputs = self.directions * self._rows * (self.inputs + above)
        return of_inputs + self.passes * (self.recurrent_weights + self.projection * self.hidden)

    def activations(self, steps: int, batch: int) -> int:
        """The inputs and pre-activations of one call."""
        return steps * batch * (self.passes * len(self.cell.gates) * self.hidden + self.inputs)

    @property
    def _rows(self) -> int:
        return (len(self.cell.gates) - getattr(self.cell, "coupled", False)) * self.hidden


def why_too_large(shape: Shape, steps: int, batch: int) -> str | None:
    if (values := shape.weights + shape.activations(steps, batch)) > MAX_VALUES:
        return f"holds {values:,} values; the limit is {MAX_VALUES:,}"
    if steps * shape.layers > MAX_LAYER_STEPS:
        return f"has over {MAX_LAYER_STEPS:,} steps in all its layers"
    return None


def check_size(text: str, shape: Shape, steps: int, batch: int) -> None:
    if reason := why_too_large(shape, steps, batch):
        raise InputError(f"shape {text!r} {reason}")
