"""What a Network is. The layers between its RNNs are plain NumPy, which CuPy arrays dispatch."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TypeAlias

import numpy as np

from rnnops.arrays import Array, as_array, require_floats
from rnnops.cells import Activation
from rnnops.errors import InputError, InputTypeError
from rnnops.reference.activations import activate
from rnnops.rnn import RNN

LINEAR = Activation("affine")


@dataclass(frozen=True, eq=False, repr=False)
class Dense:
    """y = activation(weight x + bias), at every step."""

    weight: Array  # [outputs, inputs]
    bias: Array  # [outputs]
    activation: Activation = LINEAR

    def __post_init__(self) -> None:
        for name in ("weight", "bias"):
            object.__setattr__(self, name, as_array(name, getattr(self, name)))
            require_floats(name, getattr(self, name))
        if not isinstance(self.activation, Activation):
            object.__setattr__(self, "activation", Activation(self.activation))
        if self.weight.ndim != 2 or not self.weight.size:
            raise InputError(f"weight has shape {self.weight.shape}; expected a non-empty matrix")
        if self.bias.shape != (self.output_size,):
            raise InputError(f"bias has shape {self.bias.shape}; expected ({self.output_size},)")

    @property
    def input_size(self) -> int:
        return int(self.weight.shape[1])

    @property
    def output_size(self) -> int:
        return int(self.weight.shape[0])

    def __call__(self, x: Array) -> Array:
        sums: Array = x.reshape(-1, self.input_size) @ self.weight.T + self.bias
        y = sums if self.activation == LINEAR else activate(self.activation, sums)
        return y.reshape(*x.shape[:-1], self.output_size)

    def __repr__(self) -> str:
        return f"Dense({self.input_size} to {self.output_size}, {self.activation})"


@dataclass(frozen=True)
class Softmax:
    """The softmax of x / temperature, inside each of `groups` equal slices of a step."""

    temperature: float = 1.0
    groups: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.temperature, Real) or not 0 < float(self.temperature) < math.inf:
            raise InputError(f"temperature is {self.temperature!r}; expected a positive number")
        if not isinstance(self.groups, Integral) or self.groups < 1:
            raise InputError(f"groups is {self.groups!r}; expected a whole number from 1 up")

    def __call__(self, x: Array) -> Array:
        if not x.size:
            return x
        slices = x.reshape(-1, x.shape[-1] // self.groups)
        powers = np.exp((slices - slices.max(axis=1, keepdims=True)) / float(self.temperature))
        shares: Array = powers / powers.sum(axis=1, keepdims=True)
        return shares.reshape(x.shape)


Layer: TypeAlias = RNN | Dense | Softmax


@dataclass(frozen=True, eq=False)
class Network:
    """A chain of layers, each fed by the one before. `compile` takes it as it takes an RNN."""

    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        if not isinstance(self.layers, tuple | list):
            raise InputTypeError(f"layers is a {type(self.layers).__name__}; expected a list")
        object.__setattr__(self, "layers", tuple(self.layers))
        for index, layer in enumerate(self.layers):
            if not isinstance(layer, RNN | Dense | Softmax):
                raise InputTypeError(
                    f"layers[{index}] is a {type(layer).__name__}; "
                    "expected an RNN, a Dense or a Softmax"
                )
        if not self._weighted:
            raise InputError("the network has no layer with weights")
        width = self.input_size
        for index, layer in enumerate(self.layers):
            if not isinstance(layer, Softmax):
                if layer.input_size != width:
                    raise InputError(
                        f"layers[{index}] takes {layer.input_size} inputs; expected {width}, "
                        "the outputs of the layer before"
                    )
                width = layer.output_size
            elif width % layer.groups:
                raise InputError(f"layers[{index}] cannot cut {width} into {layer.groups} groups")

    @property
    def input_size(self) -> int:
        return self._weighted[0].input_size

    @property
    def output_size(self) -> int:
        return self._weighted[-1].output_size

    @property
    def rnns(self) -> tuple[RNN, ...]:
        """The recurrent layers, in the order of the entries of `h` and `c`."""
        return tuple(layer for layer in self.layers if isinstance(layer, RNN))

    @property
    def _weighted(self) -> list[RNN | Dense]:
        return [layer for layer in self.layers if not isinstance(layer, Softmax)]
