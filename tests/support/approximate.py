"""Honest implementations with fast activations: the reference, with another tanh and sigmoid."""

from dataclasses import dataclass

import numpy as np

from rnnops.reference import ReferenceKernel
from rnnops.reference.activations import with_slope
from rnnops.reference.declared import Evaluator
from rnnops.values import on_arrays

# (a function's input, its exact value, the most error) -> the error
SHAPES = {
    "rippling": lambda x, y, most: most * np.sin(7 * np.clip(x, -9, 9)),  # as a fitted polynomial
    "stepped": lambda x, y, most: np.round(y / (2 * most)) * 2 * most - y,  # as a table
    "short": lambda x, y, most: -most * np.sign(y),  # the worst: always towards zero
    "high": lambda x, y, most: np.full_like(y, most),  # or always upwards
}
_SLOPES = {"sigmoid": lambda y: y * (1 - y), "tanh": lambda y: 1 - y * y}


@dataclass(frozen=True)
class Approximate(Evaluator):
    error: float = 3e-4
    activation_error: float = 3e-4  # what it admits to
    shape: str = "rippling"
    name: str = "approximate"
    extended = True

    def unsupported(self, rnn, precision):
        return None if precision == "float32" else "only float32"

    def prepare(self, rnn, precision, threads):
        weights = rnn.map_weights(lambda array: array.astype(np.float32))
        return ReferenceKernel(weights, lambda product, valid: self._act, self)

    def evaluate(self, equations, valid, backward):
        return equations(self._compute)

    def _compute(self, operation, *operands):
        value = on_arrays(operation, *operands)
        return self._off(operands[0], value) if operation in _SLOPES else value

    def _act(self, activation, pre, clip):
        value, slope = with_slope(activation, pre, clip)
        if activation.kind not in _SLOPES:
            return value, slope
        value = self._off(pre, value)
        clipped = np.abs(pre) > (clip or np.inf)
        return value, lambda: np.where(clipped, 0, _SLOPES[activation.kind](value))

    def _off(self, x, y):
        return y + SHAPES[self.shape](x, y, self.error).astype(y.dtype)


DECLARED, UNDECLARED = Approximate(), Approximate(activation_error=0)
UNDERSTATED = Approximate(error=1e-2)
