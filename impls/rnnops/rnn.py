"""What an RNN is: a cell, a direction, weights and perhaps an initial state."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from rnnops.arrays import Array, as_array
from rnnops.cells import Cell
from rnnops.errors import InputError, InputTypeError
from rnnops.rnn_checks import (
    check_cell,
    check_heads,
    check_initial_state,
    check_options,
    check_weights,
    require_sizes,
    weight_shapes,
)

__all__ = [
    "DIRECTIONS",
    "RNN",
    "Direction",
    "Weights",
    "WeightsByLayer",
    "require_rnn",
    "state_for_batch",
    "weight_shapes",
]

Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
DIRECTIONS: tuple[Direction, ...] = get_args(Direction)


@dataclass(frozen=True, eq=False)
class Weights:
    """One direction of one layer, in PyTorch's shapes and gate order.

    G is the number of gates, H the hidden size and P the projection's width, or H without one.
    """

    weight_ih: Array | None = None  # [G*H, inputs]; None if x is already projected
    weight_hh: Array | None = None  # [G*H, P / heads]; None if the cell is not recurrent
    bias_ih: Array | None = None  # [G*H]
    bias_hh: Array | None = None  # [G*H]
    peepholes: Array | None = None  # [3, H]: i, f, o
    projection: Array | None = None  # [P, H]
    vectors: Array | None = None  # [k, H]: the k that the cell names

    def __post_init__(self) -> None:
        fields = vars(self)
        for name, value in fields.items():
            if value is not None and type(value) is not np.ndarray:
                fields[name] = as_array(name, value)

    @classmethod
    def of(cls, arrays: dict[str, Array]) -> "Weights":
        return cls(**arrays)

    def arrays(self) -> dict[str, Array]:
        """The arrays that are present, by name."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def map(self, function: Callable[[Array], Array]) -> "Weights":
        return Weights(**{name: function(array) for name, array in self.arrays().items()})


WeightsByLayer: TypeAlias = tuple[tuple[Weights, ...], ...]


@dataclass(frozen=True, eq=False, repr=False)
class RNN:
    """A stack of recurrent layers. `weights[layer][direction]` lists forward before reverse.

    `reverse_cell` gives the second direction of a bidirectional RNN activations of its own.
    `h0` and `c0` are used, each in place of zeros, by a call or stream that does not give that
    state. A state with one row serves every row of a batch.
    With several `heads`, each unit's recurrent weights multiply only the `h` of its own head.
    `units` is the hidden size, and is needed only if the weights hold no array at all.
    """

    cell: Cell
    weights: WeightsByLayer
    _: KW_ONLY
    direction: Direction = "forward"
    dropout: float = 0.0
    reverse_cell: Cell | None = None
    h0: Array | None = None  # [layers * directions, 1 or batch, state_size]
    c0: Array | None = None  # [layers * directions, 1 or batch, c_size]
    heads: int = 1
    units: int | None = None

    def __post_init__(self) -> None:
        if self.reverse_cell == self.cell:
            object.__setattr__(self, "reverse_cell", None)
        if self.direction not in DIRECTIONS:
            raise InputError(
                f"direction is {self.direction!r}; expected one of {', '.join(DIRECTIONS)}"
            )
        check_options(self)
        object.__setattr__(self, "weights", _nested(self.weights, self.num_directions))
        check_weights(self)
        for name, state in self.initial_state.items():
            object.__setattr__(self, name, as_array(name, state))
        check_initial_state(self)

    @classmethod
    def random(
        cls,
        cell: Cell,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        direction: Direction = "forward",
        bias: bool = True,
        peepholes: bool = False,
        projection_size: int = 0,
        dropout: float = 0.0,
        reverse_cell: Cell | None = None,
        heads: int = 1,
        projected: bool = False,
        scale: float = 1.0,
        seed: int = 0,
    ) -> "RNN":
        """Float32 weights, uniform within scale / sqrt(hidden_size), as PyTorch starts them.

        `projected` leaves out `weight_ih`, so `input_size` must be the gates times `hidden_size`.
        """
        check_cell("cell", cell)
        require_sizes(input_size, hidden_size, num_layers, projection_size)
        check_heads(cell, heads, hidden_size, projection_size)
        if projected and input_size != (rows := len(cell.gates) * hidden_size):
            raise InputError(
                f"input_size is {input_size}; expected {rows}, gates x hidden_size, for projected x"
            )
        if peepholes and not cell.traits.takes_peepholes:
            raise InputError(f"there are no peepholes for a {cell.name} cell; expected lstm")
        generator = np.random.default_rng(seed)
        bound = np.float32(scale / np.sqrt(hidden_size))
        directions = 2 if direction == "bidirectional" else 1
        absent = {"bias_ih": not bias, "bias_hh": not bias, "peepholes": not peepholes}
        absent["weight_ih"] = projected

        def draw(inputs: int) -> Weights:
            shapes = weight_shapes(cell, inputs, hidden_size, projection_size, heads)
            arrays = {
                name: (2 * generator.random(shape, np.float32) - 1) * bound
                for name, shape in shapes.items()
                if not absent.get(name)
            }
            return Weights(**arrays)

        upper_inputs = directions * (projection_size or hidden_size)
        weights = tuple(
            tuple(draw(upper_inputs if layer else input_size) for _ in range(directions))
            for layer in range(num_layers)
        )
        return cls(
            cell,
            weights,
            direction=direction,
            dropout=dropout,
            reverse_cell=reverse_cell,
            heads=heads,
            units=None if weights[0][0].arrays() else hidden_size,
        )

    @property
    def num_layers(self) -> int:
        return len(self.weights)

    @property
    def num_directions(self) -> int:
        return 2 if self.direction == "bidirectional" else 1

    @property
    def input_size(self) -> int:
        matrix = self.weights[0][0].weight_ih
        return len(self.cell.gates) * self.hidden_size if matrix is None else int(matrix.shape[1])

    @property
    def hidden_size(self) -> int:
        first = self.weights[0][0]
        for array in (first.weight_hh, first.weight_ih, first.bias_ih):
            if array is not None:
                return int(array.shape[0]) // len(self.cell.gates)
        return int(self.units or 0) if first.vectors is None else int(first.vectors.shape[1])

    @property
    def head_size(self) -> int:
        return self.hidden_size // self.heads

    @property
    def c_size(self) -> int:
        """The width of `c`, which holds the cell's states side by side; 0 if there are none."""
        return len(self.cell.states) * self.hidden_size

    @property
    def projected(self) -> bool:
        """Whether x is the input product itself. Both directions read the same x."""
        return self.weights[0][0].weight_ih is None

    @property
    def extension(self) -> str | None:
        """What the RNN has that an implementation must opt in to, in words; mostly None."""
        if self.cell.traits.declared:
            return f"the declared cell {self.cell.name}"
        if self.heads > 1:
            return f"{self.heads} heads"
        return "projected input (no weight_ih)" if self.projected else None

    @property
    def projection_size(self) -> int:
        """The projection's width, or 0 without one."""
        projection = self.weights[0][0].projection
        return 0 if projection is None else int(projection.shape[0])

    @property
    def state_size(self) -> int:
        """The width of `h`, and of one direction's share of `y`."""
        return self.projection_size or self.hidden_size

    @property
    def output_size(self) -> int:
        return self.num_directions * self.state_size

    @property
    def has_bias(self) -> bool:
        """Whether it has either bias. Only an RNN with an `extension` can have just one."""
        first = self.weights[0][0]
        return first.bias_ih is not None or first.bias_hh is not None

    @property
    def has_peepholes(self) -> bool:
        return self.weights[0][0].peepholes is not None

    @property
    def has_cell_state(self) -> bool:
        return bool(self.cell.states)

    @property
    def cells(self) -> tuple[Cell, ...]:
        """Each direction's cell."""
        return (self.cell, self.reverse_cell or self.cell)[: self.num_directions]

    @property
    def reversed(self) -> tuple[bool, ...]:
        """Whether each direction walks from the last step to the first."""
        return (self.direction == "reverse", True)[: self.num_directions]

    @property
    def initial_state(self) -> dict[str, Array]:
        """Those of `h0` and `c0` that the RNN carries, by name."""
        states = {"h0": self.h0, "c0": self.c0}
        return {name: state for name, state in states.items() if state is not None}

    def without_initial_state(self) -> "RNN":
        """The RNN as an implementation sees it. Its kernel gets the state as an argument."""
        return self if self.h0 is None and self.c0 is None else replace(self, h0=None, c0=None)

    def map_weights(self, function: Callable[[Array], Array]) -> "RNN":
        """The same RNN with `function` applied to every weight. The initial state is kept."""
        weights = tuple(tuple(each.map(function) for each in layer) for layer in self.weights)
        return replace(self, weights=weights)

    def __repr__(self) -> str:
        extras = {
            "projection_size": self.projection_size,
            "peepholes": self.has_peepholes,
            "heads": self.heads if self.heads > 1 else 0,
            "projected": self.projected,
            "dropout": self.dropout,
            "reverse_cell": self.reverse_cell,
        }
        return (
            f"RNN({self.cell}, input_size={self.input_size}, hidden_size={self.hidden_size}, "
            f"num_layers={self.num_layers}, direction={self.direction!r}, bias={self.has_bias}"
            + "".join(f", {name}={value}" for name, value in extras.items() if value)
            + "".join(f", {name} of shape {s.shape}" for name, s in self.initial_state.items())
            + ")"
        )


def state_for_batch(name: str, stored: Array, batch: int) -> Array:
    """A new array with an RNN's own `h0` or `c0` for each row of a call."""
    rows = stored.shape[1]
    if rows not in (1, batch):
        raise InputError(
            f"x has a batch of {batch}; expected {rows}, the rows of the {name} stored in the RNN. "
            f"For another batch, pass {name}"
        )
    return stored.copy() if rows == batch else stored.repeat(batch, axis=1)


def require_rnn(rnn: object) -> None:
    if not isinstance(rnn, RNN):
        raise InputTypeError(f"rnn is a {type(rnn).__name__}; expected an rnnops.RNN")


def _nested(weights: WeightsByLayer, directions: int) -> WeightsByLayer:
    expected = f"expected weights[layer][direction], with {directions} Weights in each layer"
    try:
        nested = tuple(tuple(layer) for layer in weights)
    except TypeError:
        raise InputTypeError(f"weights is not a sequence of sequences; {expected}") from None
    if not nested:
        raise InputError(f"weights is empty; {expected}")
    for index, layer in enumerate(nested):
        if len(layer) != directions or not all(isinstance(each, Weights) for each in layer):
            found = ", ".join(type(each).__name__ for each in layer)
            raise InputError(f"weights[{index}] holds ({found}); {expected}")
    return nested
