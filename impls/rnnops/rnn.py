"""What an RNN is: a cell, a direction, weights and perhaps an initial state."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Literal, TypeAlias, get_args

import numpy as np

from rnnops.arrays import Array, as_array, require_floats
from rnnops.cells import Cell
from rnnops.errors import InputError, InputTypeError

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
        _check_options(self)
        object.__setattr__(self, "weights", _nested(self.weights, self.num_directions))
        _check_weights(self)
        for name, state in self.initial_state.items():
            object.__setattr__(self, name, as_array(name, state))
        _check_initial_state(self)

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
        _check_cell("cell", cell)
        require_sizes(input_size, hidden_size, num_layers, projection_size)
        _check_heads(cell, heads, hidden_size, projection_size)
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


def weight_shapes(
    cell: Cell, inputs: int, hidden_size: int, projection_size: int = 0, heads: int = 1
) -> dict[str, tuple[int, ...]]:
    """The shape of each array that one direction of one layer may have."""
    rows = len(cell.gates) * hidden_size
    shapes: dict[str, tuple[int, ...]] = {
        "weight_ih": (rows, inputs),
        "weight_hh": (rows, projection_size or hidden_size // heads),
        "bias_ih": (rows,),
        "bias_hh": (rows,),
    }
    if not cell.recurrent:
        del shapes["weight_hh"], shapes["bias_hh"]
    if not cell.traits.declared:
        shapes["peepholes"] = (3, hidden_size)
    if projection_size:
        shapes["projection"] = (projection_size, hidden_size)
    if cell.vectors:
        shapes["vectors"] = (len(cell.vectors), hidden_size)
    return shapes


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


def require_sizes(input_size: int, hidden_size: int, num_layers: int, projection_size: int) -> None:
    for name, size, least in (
        ("input_size", input_size, 1),
        ("hidden_size", hidden_size, 1),
        ("num_layers", num_layers, 1),
        ("projection_size", projection_size, 0),
    ):
        if not isinstance(size, int | np.integer) or size < least:
            raise InputError(f"{name} is {size!r}; expected a whole number from {least} up")


def _check_cell(name: str, cell: object) -> None:
    if not isinstance(cell, Cell):
        raise InputTypeError(f"{name} is {cell!r}; expected a cell, such as rnnops.LSTMCell()")
    _ = cell.traits  # which checks a declaration


def _check_heads(cell: Cell, heads: int, hidden_size: int, projection_size: int) -> None:
    if not isinstance(heads, int | np.integer) or heads < 1 or hidden_size % heads:
        raise InputError(
            f"heads is {heads!r}; expected a whole divisor of {hidden_size}, the hidden size"
        )
    for obstacle, words in (
        (not cell.recurrent, f"a {cell.name} cell, which is not recurrent"),
        (cell.traits.reset_before, "a GRU with reset_after=False"),
        (projection_size, "a projection"),
    ):
        if heads > 1 and obstacle:
            raise InputError(f"heads is {heads}; expected 1 with {words}")


def _check_options(rnn: RNN) -> None:
    _check_cell("cell", rnn.cell)
    if rnn.direction not in DIRECTIONS:
        raise InputError(f"direction is {rnn.direction!r}; expected one of {', '.join(DIRECTIONS)}")
    if not isinstance(rnn.dropout, Real) or not 0 <= float(rnn.dropout) <= 1:
        raise InputError(f"dropout is {rnn.dropout!r}; expected a rate from 0 to 1")
    if not isinstance(rnn.heads, int | np.integer):
        raise InputTypeError(f"heads is {rnn.heads!r}; expected a whole number")
    if rnn.reverse_cell is None:
        return
    _check_cell("reverse_cell", rnn.reverse_cell)
    if rnn.direction != "bidirectional":
        raise InputError(f"reverse_cell is given for a {rnn.direction} RNN; expected bidirectional")
    activations = {
        name: getattr(rnn.reverse_cell, name, "relu") for name in rnn.cell.activation_options()
    }
    if replace(rnn.cell, **activations) != rnn.reverse_cell:
        raise InputError(
            f"reverse_cell is {rnn.reverse_cell}; expected cell, but for its activations"
        )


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


def _check_weights(rnn: RNN) -> None:
    first = rnn.weights[0][0].arrays()
    _check_first_weights(rnn, first)
    sizes = rnn.hidden_size, rnn.projection_size, rnn.heads
    _check_heads(rnn.cell, rnn.heads, *sizes[:2])
    for index, layer in enumerate(rnn.weights):
        shapes = weight_shapes(rnn.cell, rnn.output_size if index else rnn.input_size, *sizes)
        for direction, weights in enumerate(layer):
            place, arrays = f"weights[{index}][{direction}]", weights.arrays()
            if arrays.keys() != first.keys():
                raise InputError(
                    f"{place} has {', '.join(arrays)}; expected {', '.join(first)}, as the first"
                )
            for name, array in arrays.items():
                require_floats(f"{place}.{name}", array)
                if array.shape != shapes[name]:
                    raise InputError(
                        f"{place}.{name} has shape {array.shape}; expected {shapes[name]}"
                    )


def _check_initial_state(rnn: RNN) -> None:
    if rnn.c0 is not None and not rnn.has_cell_state:
        raise InputError(f"c0 is given for a {rnn.cell.name} cell; expected None")
    for name, state in rnn.initial_state.items():
        require_floats(name, state)
        count = rnn.num_layers * rnn.num_directions
        width = rnn.state_size if name == "h0" else rnn.c_size
        if state.ndim != 3 or state.shape[::2] != (count, width) or not state.size:
            raise InputError(
                f"{name} has shape {state.shape}; expected ({count}, 1 or batch, {width}), "
                "which is (layers x directions, rows, width)"
            )
    batches = [state.shape[1] for state in rnn.initial_state.values()]
    if len(set(batches) - {1}) > 1:
        raise InputError(f"c0 has {batches[1]} rows; expected 1 or {batches[0]}, as h0")


def _check_first_weights(rnn: RNN, first: dict[str, Array]) -> None:
    """The first weights set the sizes and options that all others are held to."""
    _check_which_weights(rnn, first)
    for name, array in first.items():
        axes, kind = (1, "vector") if name.startswith("bias") else (2, "matrix")
        if name != "peepholes" and (array.ndim != axes or not array.size):
            raise InputError(
                f"weights[0][0].{name} has shape {array.shape}; expected a non-empty {kind}"
            )
    gates = len(rnn.cell.gates)
    sizing = next((name for name in ("weight_hh", "weight_ih", "bias_ih") if name in first), None)
    if sizing and first[sizing].shape[0] % gates:
        raise InputError(
            f"weights[0][0].{sizing} has shape {first[sizing].shape}; "
            f"expected {gates} equal blocks of rows, one per {rnn.cell.name} gate"
        )
    if not first and not (isinstance(rnn.units, int | np.integer) and rnn.units > 0):
        raise InputError(f"units is {rnn.units!r}; expected the hidden size, which no array gives")
    if rnn.units not in (None, rnn.hidden_size):
        raise InputError(
            f"units is {rnn.units!r}; expected None, or {rnn.hidden_size} as the weights"
        )


def _check_which_weights(rnn: RNN, first: dict[str, Array]) -> None:
    cell, traits = rnn.cell, rnn.cell.traits
    for name, allowed, expected in (
        ("weight_hh", cell.recurrent, "None, as it is not recurrent"),
        ("bias_hh", cell.recurrent, "None, as it is not recurrent"),
        ("peepholes", traits.takes_peepholes, "lstm"),
        ("projection", traits.takes_projection, "lstm"),
        ("vectors", cell.vectors, "None, as it names no vectors"),
    ):
        if name in first and not allowed:
            raise InputError(
                f"weights[0][0] has {name} for a {cell.name} cell; expected {expected}"
            )
    for name, needed in (("weight_hh", cell.recurrent), ("vectors", cell.vectors)):
        if needed and name not in first:
            raise InputError(
                f"weights[0][0].{name} is None; expected a matrix for a {cell.name} cell"
            )
    if rnn.projected and rnn.num_layers > 1:
        raise InputError(
            f"weight_ih is None in an RNN of {rnn.num_layers} layers; expected one layer, "
            "since only x can be already projected"
        )
    if ("bias_ih" in first) != ("bias_hh" in first) and not rnn.extension:
        raise InputError("weights[0][0] has one bias; expected bias_ih and bias_hh, or neither")
