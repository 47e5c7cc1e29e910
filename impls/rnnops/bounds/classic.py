"""Rounding in a classic cell, imitated by noise on the reference's activations."""

from dataclasses import dataclass

import numpy as np

from rnnops.arrays import Array
from rnnops.bounds.arithmetic import Arithmetic, finite_part, size_of_terms
from rnnops.cells import Activation
from rnnops.reference import ReferenceKernel
from rnnops.reference.activations import Activated, with_slope
from rnnops.reference.cells import Act
from rnnops.rnn import RNN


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
    imitates the second kind, by being the same at every step. `roundings` is the error of a
    pre-activation's sum.
    """

    def __init__(
        self,
        arithmetic: Arithmetic,
        roundings: float,
        seed: int,
        persistent: bool,
        slopes_matter: bool,
    ) -> None:
        super().__init__(slopes_matter)
        self._arithmetic = arithmetic
        self._roundings = roundings
        self._generator = np.random.default_rng(seed)
        self._persistent = persistent
        self._draws: dict[int, Array] = {}

    def rounded(self, values: Array) -> Array:
        rounded: Array = values + self._arithmetic.rounding(values) * self._uniform(values.shape)
        return rounded

    def __call__(self, product: Array, valid: Array) -> Act:
        exact = super().__call__(product, valid)
        relative, absolute = self._arithmetic.relative, self._arithmetic.absolute
        least = absolute + self._roundings * relative * size_of_terms(product)
        place = 0

        def act(activation: Activation, pre: Array, clip: float | None) -> Activated:
            nonlocal place
            place += 1
            on_pre, on_value, on_slope = self._draw(place, pre.shape)
            pre = pre + (least + self._roundings * self._arithmetic.rounding(pre)) * on_pre
            value, slope = exact(activation, pre, clip)

            def noisy_slope() -> Array:
                # Kernels take the slope from the rounded value, as in 1 - y * y.
                size = absolute + self._arithmetic.rounding(np.minimum(np.abs(value), 1))
                approximate = 2 * self._arithmetic.approximation_error(value, on_slope)
                noisy: Array = slope() + size * on_slope + approximate
                return noisy

            rounded = value + (absolute + self._arithmetic.rounding(value)) * on_value
            return rounded + self._arithmetic.approximation_error(value, on_value), noisy_slope

        return act

    def _draw(self, place: int, shape: tuple[int, ...]) -> Array:
        if not self._persistent or place not in self._draws:
            self._draws[place] = self._uniform((3, *shape))
        return self._draws[place]

    def _uniform(self, shape: tuple[int, ...]) -> Array:
        return self._generator.uniform(-1, 1, shape)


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


class ClassicProbe:
    """The runs that one call's bounds come from: first the exact one, then noisy ones."""

    def __init__(self, rnn: RNN, arithmetic: Arithmetic, batch: int, training: bool) -> None:
        self._rnn = rnn
        self._arithmetic = arithmetic
        self._training = training
        self._exact = PeakRecorder(training, batch)
        self._trials: list[list[Edge]] = []

    def exact(self) -> ReferenceKernel:
        return ReferenceKernel(self._rnn, self._exact)

    def noisy(
        self, given: list[Array | None], seed: int, persistent: bool
    ) -> tuple[ReferenceKernel, list[Array | None]]:
        """A kernel, and the arguments `given` as rounding might leave them."""
        arithmetic = self._arithmetic
        noise = Noise(arithmetic, arithmetic.roundings(self._rnn), seed, persistent, self._training)
        self._trials.append(noise.edges)
        arrays = [None if each is None else noise.rounded(each) for each in given]
        return ReferenceKernel(self._rnn.map_weights(noise.rounded), noise), arrays

    def doubtful_rows(self) -> tuple[Array, Array, Array]:
        """Those where rounding could make a value jump, make a gradient jump, or overflow."""
        peaks = self._exact.peaks
        jumpy, kinked = rows_on_edge(self._exact.edges, self._trials, self._arithmetic, len(peaks))
        return jumpy, kinked, peaks > self._arithmetic.roomy
