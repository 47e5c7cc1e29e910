"""What a call should return, and how a result is held to that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.bounds.systematic import Drift
from rnnops.implementation import Gradients, Outputs
from rnnops.reference.parts import Part, named_arrays, split
from rnnops.rnn import RNN


@dataclass(frozen=True)
class Judgement:
    passed: bool
    margin: float  # the worst error over its bound; infinite for a NaN or a wrong shape
    error: float  # the largest absolute error among the judged values
    account: str  # where the first difference is; for a pass, how much was judged
    judged: float = 1.0  # the share of the outputs, or if less of the gradients, with a bound
    part: Part | None = None  # the part with the first difference
    systematic: bool = False  # each value is within its bound, but their gain or bias is not


@dataclass(frozen=True, eq=False)
class Expectation:
    """What a call should return, in float64, and how far from it each value may lie."""

    rnn: RNN
    outputs: Outputs
    gradients: Gradients | None
    bounds: dict[Part, Array]
    kinked_rows: Array  # [batch]: rows whose gradients rounding could make jump
    may_overflow: bool  # values outgrow the precision's range, so unjudged ones may be NaN
    drifts: dict[Part, Drift] = field(default_factory=dict)  # below float32

    def judge(self, outputs: Sequence[Any], gradients: Gradients | None = None) -> Judgement:
        """Hold (y, h, c), and the gradients if given, to the bounds."""
        if gradients is not None and self.gradients is None:
            raise ValueError("gradients cannot be judged without expect(..., upstream=...)")
        if fault := self.malformed(outputs, gradients):
            return Judgement(False, np.inf, np.inf, fault)
        got = split(self.rnn, outputs, gradients)
        want = split(self.rnn, self.outputs, gradients and self.gradients)
        margin = error = 0.0
        first: tuple[Part, str] | None = None
        for part, values in got.items():
            bound = self.bounds[part]
            errors, ratios = _compare(values, want[part], bound, self.may_overflow)
            margin = max(margin, float(ratios.max(initial=0)))
            error = max(error, float(errors.max(initial=0)))
            if first is None and (ratios > 1).any():
                first = part, self._account(part, values, want[part], ratios > 1)
        judged = min(
            _judged_share([self.bounds[part] for part in got if part.is_gradient is backward])
            for backward in (False, True)
        )
        if first:
            return Judgement(False, margin, error, first[1], judged, first[0])
        for part in (each for each in got if each in self.drifts):
            ratio, text = self.drifts[part].worst(got[part], want[part])
            if ratio > 1:
                account = f"{part.tensor}, layer {part.layer}: {text}"
                return Judgement(False, ratio, error, account, judged, part, systematic=True)
        if not judged:
            return Judgement(False, 0.0, 0.0, "nothing judged: too sensitive to rounding", 0.0)
        return Judgement(True, margin, error, f"{judged:.0%} of the values judged", judged)

    def malformed(self, outputs: Sequence[Any], gradients: Gradients | None) -> str | None:
        got = named_arrays(outputs, gradients)
        want = named_arrays(self.outputs, gradients and self.gradients)
        for name, array in got.items():
            dtype = getattr(array, "dtype", np.dtype(object))
            if not isinstance(dtype, np.dtype) or dtype.kind not in "fV":  # bfloat16 is a V
                return f"{name} holds {dtype}; expected an array of a floating type"
        for name in want | got:
            found, expected = (
                tuple(np.shape(side[name])) if name in side else None for side in (got, want)
            )
            if found != expected:
                return f"{name} has shape {found}; expected {expected}"
        return None

    def _account(self, part: Part, got: Array, want: Array, wrong: Array) -> str:
        places = np.argwhere(wrong)
        if part.tensor == "dx" or (part.tensor == "y" and self.rnn.reversed[part.direction or 0]):
            places = places[places[:, 0] == places[-1, 0]]  # computed from the last step back
        index = tuple(int(at) for at in places[0])
        return (
            f"{part.describe(self.rnn, index)}: got {got[index]:.8g}, expected {want[index]:.8g} "
            f"within {self.bounds[part][index]:.2g} ({wrong.sum()} of {wrong.size} values differ)"
        )


@np.errstate(all="ignore")
def _compare(got: Array, want: Array, bound: Array, may_overflow: bool) -> tuple[Array, Array]:
    """Each judged value's error, and that error over its bound."""
    errors = np.abs(got - want)
    errors[np.isnan(errors)] = np.inf
    errors[np.isinf(bound) & (may_overflow | ~np.isnan(got))] = 0
    errors[np.isnan(want) & np.isnan(got) | np.isinf(want) & ~np.isfinite(got)] = 0
    return errors, np.where(np.isinf(errors), np.inf, np.where(errors == 0, 0, errors / bound))


def _judged_share(bounds: list[Array]) -> float:
    """Padding, whose bound is 0, does not count. A result with no values is judged by its shape."""
    values = sum(int(np.count_nonzero(bound)) for bound in bounds)
    return 1 - sum(int(np.isinf(bound).sum()) for bound in bounds) / values if values else 1.0
