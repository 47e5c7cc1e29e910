"""Gain and bias. Roundings go either way, so over many values little of them is left.

Below float32 a single value's bound is wide enough to hide a wrong scale or zero point.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rnnops.arrays import Array
from rnnops.bounds.arithmetic import Arithmetic

_LEAST_VALUES, _LEAST_UNITS = 256, 16


@dataclass(frozen=True, eq=False)
class Drift:
    """How far one part's values may be off on the whole."""

    judged: Array  # which values count
    gain: float
    bias: float

    @classmethod
    def of(cls, want: Array, deviation: Array, bound: Array, arithmetic: Arithmetic) -> Self | None:
        """None if there are too few values to tell. The last axis has the units."""
        judged = np.isfinite(want) & np.isfinite(bound) & (bound > 0)
        if judged.sum() < _LEAST_VALUES:
            return None
        # A unit's weights are rounded once for all steps and rows, so only units are independent.
        energy = np.square(np.where(judged, want, 0)).reshape(-1, want.shape[-1]).sum(axis=0)
        units = energy.sum() ** 2 / np.square(energy).sum()
        if not units >= _LEAST_UNITS:
            return None
        left = (_one_sided(arithmetic) + 1.5 / np.sqrt(units)) * _rms(deviation[judged])
        # A scale of 128 for 127, or a result that is cut off, errs by no more than its last place.
        gain = max(left / _rms(want[judged]), 2.5 * arithmetic.relative)
        last_place = np.broadcast_to(arithmetic.rounding(want), want.shape)[judged].mean()
        return cls(judged, float(gain), float(left + last_place))

    def worst(self, got: Array, want: Array) -> tuple[float, str]:
        """The gain's or the bias's error over its bound, and an account of it."""
        want = want[self.judged]
        errors, over = got[self.judged] - want, f"over {want.size} values; rounding explains"
        gain, bias = float(errors @ want / (want @ want)), float(errors.mean())
        return max(
            (abs(gain) / self.gain, f"a gain of {gain:+.2%} {over} {self.gain:.2%}"),
            (abs(bias) / self.bias, f"a bias of {bias:+.2g} {over} {self.bias:.2g}"),
        )


def _one_sided(arithmetic: Arithmetic) -> float:
    """The part of an honest error that goes one way, in units of the noise's whole effect.

    An activation's approximation may, in each gate. So may a floating type's rounding, in a state
    that changes by less than its last place, or if the type is made by cutting bits off.
    """
    approximated = arithmetic.absolute + arithmetic.approximation
    rounded = 0.1 if arithmetic.fixed_point else 1.0
    return rounded + 3 * approximated / (approximated + arithmetic.relative)


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(values).mean()))
