"""What each precision may do to a value."""

import math
from dataclasses import dataclass, replace

import numpy as np

from rnnops.arrays import Array
from rnnops.implementation import Precision
from rnnops.rnn import RNN

# A declared error is a worst case already, so it needs a smaller factor than rounding does.
_APPROXIMATION_FACTOR = 5
_APPROXIMATION_CAP, _LOOSEST_CAP = 200, 0.5  # the first in declared errors


@dataclass(frozen=True)
class Arithmetic:
    """What a precision may do to a value, and how its results are judged."""

    relative: float  # of one rounding
    absolute: float  # of one activation, which is usually an approximation
    factor: float  # a bound is this many times the largest deviation that the noise caused
    cap: float  # a looser bound than this means chaos, and judges nothing
    roomy: float = 1e36  # values beyond this may overflow on their way
    least: float = 1e-36  # and those below this may become zero
    fixed_point: bool = False  # errors follow an array's largest value, not each value
    per_length: float = 0.0  # if not 0: each row's largest, or this much of its length if more
    activation_error: float = 0.0  # as an implementation declares it

    def allowing(self, activation_error: float) -> "Arithmetic":
        """For an implementation whose activations are off by up to so much."""
        return replace(
            self,
            activation_error=activation_error,
            cap=max(self.cap, min(_APPROXIMATION_CAP * activation_error, _LOOSEST_CAP)),
        )

    @property
    def approximation(self) -> float:
        """The noise on each activation that stands for the declared error."""
        return self.activation_error * _APPROXIMATION_FACTOR / self.factor

    def approximation_error(self, values: Array, draw: Array) -> Array | float:
        """An approximation's error in these activations: all of it, to the side of `draw`."""
        if not self.approximation:
            return 0.0
        error: Array = self.approximation * np.maximum(np.abs(finite_part(values)), 1)
        return np.copysign(error, draw)

    def of_sum(self, terms: int) -> float:
        """The relative error of adding up so many terms one by one, in at least float32."""
        return min(self.relative, 2.0**-23) * math.sqrt(terms) / 8

    def roundings(self, rnn: RNN) -> float:
        """The error of one of the RNN's matrix products, as a number of roundings."""
        depth = max(rnn.input_size, rnn.output_size) + rnn.hidden_size
        return 1 + self.of_sum(depth) / self.relative

    def rounding(self, values: Array) -> Array:
        """The most that one rounding moves each value."""
        size = np.abs(finite_part(values))
        if self.fixed_point and self.per_length:
            length = np.linalg.norm(size, axis=-1, keepdims=True)
            largest = size.max(axis=-1, keepdims=True, initial=0)
            size = np.maximum(largest, self.per_length / self.relative * length)
        elif self.fixed_point:
            size = size.max(initial=0)
        rounding: Array = self.relative * size
        return rounding


ARITHMETIC: dict[Precision, Arithmetic] = {
    "float64": Arithmetic(2.0**-52, 2.0**-52, factor=16, cap=1e-9, roomy=1e300, least=1e-300),
    "float32": Arithmetic(2.0**-23, 2.0**-23, factor=16, cap=1e-3),
    "float16": Arithmetic(2.0**-11, 2.0**-12, factor=6, cap=0.15, roomy=8192, least=2.0**-24),
    "bfloat16": Arithmetic(2.0**-8, 2.0**-12, factor=5, cap=0.5),
    "int16": Arithmetic(
        1 / 65534, 2.0**-16, factor=6, cap=0.15, fixed_point=True, per_length=1 / 92600
    ),
    "int8": Arithmetic(1 / 254, 2.0**-12, factor=5, cap=0.5, fixed_point=True),
}


def size_of_terms(product: Array) -> Array:
    """For each row. A sum errs with the size of its terms, however small it comes out."""
    size: Array = np.sqrt(np.square(finite_part(product)).mean(axis=1, keepdims=True))
    return size


def finite_part(values: Array) -> Array:
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, 0)
