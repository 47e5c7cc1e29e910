"""Rounding in a declared cell, imitated by noise on every operation of its step."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.bounds.arithmetic import Arithmetic, size_of_terms
from rnnops.bounds.switches import Observed, Switches, harmed_by_range
from rnnops.reference import ReferenceKernel
from rnnops.reference.declared import Equations, Evaluator
from rnnops.rnn import RNN
from rnnops.values import COMPARISONS, on_arrays

# These hand on an operand, or 0 or 1, so ties that the equations make stay ties.
_EXACT = ("neg", "abs", "relu", "minimum", "maximum", "where", *COMPARISONS)
_ROUNDED = ("add", "sub", "mul")
_APPROXIMATED = ("sigmoid", "tanh", "silu", "softplus", "log_sigmoid", "log")


class DeclaredProbe:
    """The runs that one call's bounds come from: first the exact one, then noisy ones."""

    def __init__(self, rnn: RNN, arithmetic: Arithmetic, batch: int, training: bool) -> None:
        self._rnn = rnn
        self._arithmetic = arithmetic
        self._exact = _Recorder(arithmetic, batch)

    def exact(self) -> ReferenceKernel:
        return ReferenceKernel(self._rnn, evaluator=self._exact)

    def noisy(
        self, given: list[Array | None], seed: int, persistent: bool
    ) -> tuple[ReferenceKernel, list[Array | None]]:
        """A kernel, and the arguments `given` as rounding might leave them."""
        noise = _Noise(self._rnn, self._arithmetic, iter(self._exact.steps), seed, persistent)
        # Only what enters a product is ever in fixed point, and c0, the third, does not.
        arrays = [
            None if each is None else noise.rounded(each, floating=place == 2)
            for place, each in enumerate(given)
        ]
        return ReferenceKernel(self._rnn.map_weights(noise.rounded), evaluator=noise), arrays

    def doubtful_rows(self) -> tuple[Array, Array, Array]:
        """Those where rounding could make a value jump, make a gradient jump, or overflow."""
        exploding = self._exact.exploding
        jumpy, kinked = np.zeros_like(exploding), np.zeros_like(exploding)
        for step in filter(None, self._exact.steps):
            rows = kinked if step.backward else jumpy
            rows |= step.rows_at_risk(self._arithmetic, skip=rows | jumpy)
        return jumpy, kinked, exploding


class _Recorder(Evaluator):
    """Computes exactly, and keeps the steps that compare anything."""

    def __init__(self, arithmetic: Arithmetic, batch: int) -> None:
        self.steps: list[Switches | None] = []
        self.exploding = np.zeros(batch, bool)
        self._arithmetic = arithmetic

    def product(self, values: Array) -> Array:
        beyond = np.isfinite(values) & (np.abs(values) > self._arithmetic.roomy)
        self.exploding |= beyond.any(axis=1)
        return values

    def evaluate(self, equations: Equations, valid: Array, backward: bool) -> list[Array]:
        exact = Observed.of(equations, on_arrays)
        self.steps.append(Switches(equations, exact, valid, backward) if exact.compared else None)
        self.exploding |= harmed_by_range(equations, exact.results, self._arithmetic) & valid[:, 0]
        if self._arithmetic.activation_error:
            self.exploding |= self._harmed_by_saturation(equations, exact.results) & valid[:, 0]
        return exact.results

    def _harmed_by_saturation(self, equations: Equations, exact: list[Array]) -> Array:
        """The rows that get no number if an approximation reaches 0 or 1, as f / (f + i) may."""

        def saturating(operation: str, *operands: Any) -> Any:
            value = on_arrays(operation, *operands)
            if operation not in _APPROXIMATED:
                return value
            whole = np.round(value)
            return np.where(
                np.abs(value - whole) <= self._arithmetic.activation_error, whole, value
            )

        harmed: Array = np.isfinite(exact) & ~np.isfinite(equations(saturating))
        return np.asarray(harmed.any(axis=(0, 2)))


class _Noise(Evaluator):
    """Disturbs each product and each operation as rounding would.

    Rounding errors mostly cancel, but those of a slowly changing value add up. `persistent` noise
    imitates the second kind, by being the same at every step.
    """

    def __init__(
        self,
        rnn: RNN,
        arithmetic: Arithmetic,
        exact_steps: Iterator[Switches | None],
        seed: int,
        persistent: bool,
    ) -> None:
        self._arithmetic = arithmetic
        self._roundings = arithmetic.roundings(rnn)
        self._exact_steps = exact_steps
        self._generator = np.random.default_rng(seed)
        self._persistent = persistent
        self._places = count()  # of the draws within a step
        self._starts: dict[int, int] = {}
        self._pool = np.zeros(0)

    def rounded(self, values: Array, floating: bool = False) -> Array:
        """Zeros stay, as they do in every precision: a step may test for them."""
        arithmetic = replace(self._arithmetic, fixed_point=False) if floating else self._arithmetic
        noise = arithmetic.rounding(values) * self._generator.uniform(-1, 1, values.shape)
        return np.where(values == 0, values, values + noise)

    def product(self, values: Array) -> Array:
        size = self._arithmetic.relative * size_of_terms(values) + self._arithmetic.rounding(values)
        noisy: Array = values + self._roundings * size * self._draw(values.shape)
        return noisy

    def evaluate(self, equations: Equations, valid: Array, backward: bool) -> list[Array]:
        noisy = Observed.of(equations, self._compute)
        self._places = count()
        if exact := next(self._exact_steps):
            exact.note(noisy)
        return noisy.results

    def _compute(self, operation: str, *operands: Any) -> Any:
        value = on_arrays(operation, *operands)
        if operation in _EXACT:
            return value
        relative, absolute = self._arithmetic.relative, self._arithmetic.absolute
        draw = self._draw(value.shape)
        if operation in _ROUNDED:
            return value * (1 + relative * draw)
        if self._arithmetic.approximation and operation in _APPROXIMATED:
            value = value + self._arithmetic.approximation_error(value, draw)
        if self._arithmetic.approximation and operation == "exp":
            value = value * (1 + np.copysign(self._arithmetic.approximation, draw))
        if operation == "log":
            return value * (1 + relative * draw) + absolute * draw
        if operation in ("div", "sqrt", "exp"):
            return value * (1 + (relative + absolute) * draw)
        # An approximation errs absolutely, but a small value must keep its leading digits: a step
        # may divide by it, or take its logarithm.
        return value * (1 + relative * draw) + absolute * np.clip(16 * value, -1, 1) * draw

    def _draw(self, shape: tuple[int, ...]) -> Array:
        """Uniform within 1, and cut from one pool: fresh numbers would take most of the time."""
        size, place = math.prod(shape), next(self._places)
        if len(self._pool) < size + _STARTS:
            self._pool = self._generator.uniform(-1, 1, size + _STARTS)
        if not self._persistent or place not in self._starts:
            self._starts[place] = int(self._generator.random() * _STARTS)
        return self._pool[self._starts[place] :][:size].reshape(shape)


_STARTS = 2**14
