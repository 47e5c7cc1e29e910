"""Rounding, imitated by noise on the reference: how far may an honest implementation stray?"""

import math
from dataclasses import dataclass

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Activation
from rnnops.implementation import Precision
from rnnops.reference.activations import Activated, with_slope
from rnnops.reference.cells import Act


@dataclass(frozen=True)
class Arithmetic:
    """What a precision may do to a value, and how its results are judged."""

    relative: float  # of one rounding
    absolute: float  # of one activation, which is usually an approximation
    factor: float  # a bound is this many times the largest deviation that the noise caused
    cap: float  # a looser bound than this means chaos, and judges nothing
    roomy: float = 1e36  # values beyond this may overflow on their way
    fixed_point: bool = False  # errors follow an array's largest value, not each value

    def of_sum(self, terms: int) -> float:
        """The relative error of adding up so many terms one by one, in at least float32."""
        return min(self.relative, 2.0**-23) * math.sqrt(terms) / 8


ARITHMETIC: dict[Precision, Arithmetic] = {
    "float64": Arithmetic(2.0**-52, 2.0**-52, factor=16, cap=1e-9, roomy=1e300),
    "float32": Arithmetic(2.0**-23, 2.0**-23, factor=16, cap=1e-3),
    "float16": Arithmetic(2.0**-11, 2.0**-12, factor=6, cap=0.15, roomy=8192),
    "bfloat16": Arithmetic(2.0**-8, 2.0**-12, factor=5, cap=0.5),
    "int8": Arithmetic(1 / 254, 2.0**-12, factor=5, cap=0.5, fixed_point=True),
}


@dataclass(frozen=True)
class Edge:
    """Pre-activations [batch, units] of a function whose value or slope jumps at `points`."""

    pre: Array
    valid: Array
    points: tuple[float, ...]
    in_value: bool


class EdgeRecorder:
    """A hook that computes exactly, and keeps the pre-activations of functions with jumps."""

    def __init__(self, slopes_matter: bool) -> None:
        self.edges: list[Edge] = []
        self._slopes_matter = slopes_matter

    def __call__(self, product: Array, valid: Array) -> Act:
        def act(activation: Activation, pre: Array, clip: float | None) -> Activated:
            if activation.kind == "thresholded_relu":
                self.edges.append(Edge(pre, valid, (activation.alpha,), in_value=True))
            elif self._slopes_matter:
                kinks = (0.0,) * (activation.kind == "relu") + ((-clip, clip) if clip else ())
                if kinks:
                    self.edges.append(Edge(pre, valid, kinks, in_value=False))
            return with_slope(activation, pre, clip)

        return act


class PeakRecorder(EdgeRecorder):
    """It also keeps each row's largest finite pre-activation."""

    def __init__(self, slopes_matter: bool, batch: int) -> None:
        super().__init__(slopes_matter)
        self.peaks = np.zeros(batch)

    def __call__(self, product: Array, valid: Array) -> Act:
        exact = super().__call__(product, valid)

        def act(activation: Activation, pre: Array, clip: float | None) -> Activated:
            np.maximum(self.peaks, np.abs(finite_part(pre)).max(axis=1), out=self.peaks)
            return exact(activation, pre, clip)

        return act


class Noise(EdgeRecorder):
    """A hook that disturbs each pre-activation, activation and slope as rounding would.

    Rounding errors mostly cancel, but those of a slowly changing value add up. `persistent` noise
    imitates the second kind, by being the same at every step. `depth` is the number of terms in a
    pre-activation.
    """

    def __init__(
        self, arithmetic: Arithmetic, depth: int, seed: int, persistent: bool, slopes_matter: bool
    ) -> None:
        super().__init__(slopes_matter)
        self._arithmetic = arithmetic
        self._roundings = 1 + arithmetic.of_sum(depth) / arithmetic.relative
        self._generator = np.random.default_rng(seed)
        self._persistent = persistent
        self._draws: dict[int, Array] = {}

    def rounded(self, values: Array) -> Array:
        rounded: Array = values + self._rounding(values) * self._uniform(values.shape)
        return rounded

    def __call__(self, product: Array, valid: Array) -> Act:
        exact = super().__call__(product, valid)
        relative, absolute = self._arithmetic.relative, self._arithmetic.absolute
        # A sum errs with the size of its terms, however small it comes out.
        terms = np.sqrt(np.square(finite_part(product)).mean(axis=1, keepdims=True))
        least = absolute + self._roundings * relative * terms
        place = 0

        def act(activation: Activation, pre: Array, clip: float | None) -> Activated:
            nonlocal place
            place += 1
            on_pre, on_value, on_slope = self._draw(place, pre.shape)
            pre = pre + (least + self._roundings * self._rounding(pre)) * on_pre
            value, slope = exact(activation, pre, clip)

            def noisy_slope() -> Array:
                # Kernels take the slope from the rounded value, as in 1 - y * y.
                size = absolute + self._rounding(np.minimum(np.abs(value), 1))
                noisy: Array = slope() + size * on_slope
                return noisy

            return value + (absolute + self._rounding(value)) * on_value, noisy_slope

        return act

    def _rounding(self, values: Array) -> Array:
        size = np.abs(finite_part(values))
        size = size.max(initial=0) if self._arithmetic.fixed_point else size
        rounding: Array = self._arithmetic.relative * size
        return rounding

    def _draw(self, place: int, shape: tuple[int, ...]) -> Array:
        if not self._persistent or place not in self._draws:
            self._draws[place] = self._uniform((3, *shape))
        return self._draws[place]

    def _uniform(self, shape: tuple[int, ...]) -> Array:
        return self._generator.uniform(-1, 1, shape)


def finite_part(values: Array) -> Array:
    finite = np.isfinite(values)
    return values if finite.all() else np.where(finite, values, 0)


def rows_on_edge(
    exact: list[Edge], trials: list[list[Edge]], arithmetic: Arithmetic, batch: int
) -> tuple[Array, Array]:
    """The rows where rounding could carry a pre-activation across a jump in value, and in slope."""
    in_value, in_slope = np.zeros(batch, bool), np.zeros(batch, bool)
    for edge, *noisy in zip(exact, *trials, strict=True):
        moved = np.max([np.abs(each.pre - edge.pre) for each in noisy], axis=(0, 2), initial=0)
        reach = arithmetic.factor * np.maximum(moved, arithmetic.absolute)[:, None]
        rows = in_value if edge.in_value else in_slope
        for point in edge.points:
            rows |= ((np.abs(edge.pre - point) <= reach) & edge.valid).any(axis=1)
    return in_value, in_slope
