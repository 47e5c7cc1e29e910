"""A call's results cut into parts, so that a difference can be given a place."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnops.arrays import Array, to_host
from rnnops.implementation import Gradients
from rnnops.rnn import RNN


@dataclass(frozen=True)
class Part:
    """One direction's share of y, of a state or of the weights; or the whole of dx."""

    tensor: str  # y, h, c, or d and the name of an input or a weight
    layer: int = 0
    direction: int | None = None

    @property
    def is_gradient(self) -> bool:
        return self.tensor.startswith("d")

    @property
    def axes(self) -> tuple[str, ...]:
        if self.tensor in ("y", "dx"):
            return ("step", "row", "unit")
        return ("row", "unit") if self.tensor in ("h", "c", "dh0", "dc0") else ()

    def describe(self, rnn: RNN, index: Sequence[int]) -> str:
        words = [self.tensor, f"layer {self.layer}"]
        if self.direction is not None:
            words.append("reverse" if rnn.reversed[self.direction] else "forward")
        if self.tensor in ("c", "dc0") and len(rnn.cell.states) > 1:
            state, unit = divmod(index[1], rnn.hidden_size)
            words += [f"row {index[0]}", f"state {rnn.cell.states[state]}", f"unit {unit}"]
        elif self.axes:
            words += [f"{axis} {at}" for axis, at in zip(self.axes, index, strict=True)]
        elif self.tensor == "dpeepholes":
            words += [f"gate {'ifo'[index[0]]}", f"unit {index[1]}"]
        elif self.tensor == "dvectors":
            words += [f"vector {rnn.cell.vectors[index[0]]}", f"unit {index[1]}"]
        elif self.tensor == "dprojection":
            words += [f"unit {index[0]}", f"column {index[1]}"]
        else:
            gate, unit = divmod(index[0], rnn.hidden_size)
            words += [f"gate {rnn.cell.gates[gate]}", f"unit {unit}"]
            words += [f"column {column}" for column in index[1:]]
        return ", ".join(words)


def exact(array: Any) -> Array:
    """Any kind of array as float64 in main memory."""
    return np.asarray(to_host(array)).astype(np.float64, copy=False)


def named_arrays(outputs: Sequence[Any], gradients: Gradients | None) -> dict[str, Any]:
    """Every array of a result, under a name that says where it belongs."""
    named = dict(zip("yhc", outputs, strict=True))
    if gradients is not None:
        dx, dh0, dc0, weights = gradients
        named |= {"dx": dx, "dh0": dh0, "dc0": dc0}
        for layer, directions in enumerate(weights):
            for direction, each in enumerate(directions):
                named |= {f"d{name}[{layer}][{direction}]": a for name, a in each.arrays().items()}
    return {name: array for name, array in named.items() if array is not None}


def split(rnn: RNN, outputs: Sequence[Any], gradients: Gradients | None) -> dict[Part, Array]:
    """The parts as float64, in the order in which they are computed."""
    y, h, c = (None if each is None else exact(each) for each in outputs)
    assert y is not None
    parts: dict[Part, Array] = {}

    def add_states(layer: int, **states: Any) -> None:
        for name, state in states.items():
            for direction in range(rnn.num_directions) if state is not None else ():
                own = layer * rnn.num_directions + direction
                parts[Part(name, layer, direction)] = exact(state[own])

    top = rnn.num_layers - 1
    for layer in range(top):
        add_states(layer, h=h, c=c)
    for direction, half in enumerate(np.split(y, rnn.num_directions, axis=2)):
        parts[Part("y", top, direction)] = half
    add_states(top, h=h, c=c)
    if gradients is not None:
        dx, dh0, dc0, weights = gradients
        for layer in reversed(range(rnn.num_layers)):
            add_states(layer, dh0=dh0, dc0=dc0)
            for direction, each in enumerate(weights[layer]):
                for name, array in each.arrays().items():
                    parts[Part(f"d{name}", layer, direction)] = exact(array)
        parts[Part("dx")] = exact(dx)
    return parts
