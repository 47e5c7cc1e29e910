"""Expected values with error bounds, derived from the reference's own sensitivity to rounding.

The float64 reference runs once exactly and a few times with noise the size of the precision's
rounding. A bound is a multiple of the largest deviation. Where that exceeds the precision's cap,
or rounding could cross a jump in an activation or its slope, the bound is infinite: those values
are not judged, except that they may not be NaN unless the precision's range is outgrown.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array, to_host
from rnnops.implementation import Gradients, Outputs, Precision
from rnnops.reference.noise import (
    ARITHMETIC,
    Arithmetic,
    EdgeRecorder,
    Noise,
    PeakRecorder,
    finite_part,
    rows_on_edge,
)
from rnnops.reference.parts import Part, exact, named_arrays, split
from rnnops.reference.sequence import ReferenceKernel
from rnnops.rnn import RNN, state_for_batch

Upstream: TypeAlias = tuple[Array, Array | None, Array | None]

_TINY = 1e-30  # kernels may flush what is near float32's least value to zero


@dataclass(frozen=True)
class Judgement:
    passed: bool
    margin: float  # the worst error over its bound; infinite for a NaN or a wrong shape
    error: float  # the largest absolute error among the judged values
    account: str  # where the first difference is; for a pass, how much was judged
    judged: float = 1.0  # the share of the outputs, or if less of the gradients, with a bound
    part: Part | None = None  # the part with the first difference


@dataclass(frozen=True, eq=False)
class Expectation:
    """What a call should return, in float64, and how far from it each value may lie."""

    rnn: RNN
    outputs: Outputs
    gradients: Gradients | None
    bounds: dict[Part, Array]
    kinked_rows: Array  # [batch]: rows whose gradients rounding could make jump
    may_overflow: bool  # values outgrow the precision's range, so unjudged ones may be NaN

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
def expect(
    rnn: RNN,
    x: Array,
    h0: Array | None,
    c0: Array | None,
    lengths: Array | None,
    precision: Precision,
    *,
    upstream: Upstream | None = None,
    dropout_seed: int | None = None,
) -> Expectation:
    """The expectation for one time-major call; with `upstream=(dy, dh, dc)`, for gradients too."""
    arithmetic, training = ARITHMETIC[precision], upstream is not None
    steps, batch, _ = x.shape
    if h0 is None and rnn.h0 is not None:
        h0 = state_for_batch("h0", rnn.h0, batch)
    if c0 is None and rnn.c0 is not None:
        c0 = state_for_batch("c0", rnn.c0, batch)
    rnn = rnn.without_initial_state().map_weights(exact)
    ends = np.full(batch, steps) if lengths is None else np.asarray(to_host(lengths))
    valid = np.arange(steps)[:, None, None] < ends[:, None]
    given = [None if each is None else exact(each) for each in (x, h0, c0, *(upstream or ()))]
    for sequence in (0, 3)[: 1 + training]:  # x and dy, whose padding may hold anything
        given[sequence] = np.where(valid, given[sequence], 0)  # type: ignore[arg-type]

    def run(model: RNN, hook: EdgeRecorder, arrays: list[Any]) -> tuple[Outputs, Gradients | None]:
        kernel = ReferenceKernel(model, hook)
        if not training and dropout_seed is None:
            return kernel(arrays[0], arrays[1], arrays[2], ends), None
        outputs, pullback = kernel.vjp(arrays[0], arrays[1], arrays[2], ends, dropout_seed)
        return outputs, pullback(*arrays[3:]) if training else None

    recorder = PeakRecorder(training, batch)
    outputs, gradients = run(rnn, recorder, given)
    want = split(rnn, outputs, gradients)
    deviations = {part: np.zeros_like(values) for part, values in want.items()}
    edges, depth = [], max(rnn.input_size, rnn.output_size) + rnn.hidden_size
    for trial in range(_trials(steps, batch * rnn.state_size, arithmetic)):
        noise = Noise(arithmetic, depth, trial, persistent=trial % 3 == 2, slopes_matter=training)
        arrays = [None if each is None else noise.rounded(each) for each in given]
        for part, values in split(rnn, *run(rnn.map_weights(noise.rounded), noise, arrays)).items():
            np.maximum(deviations[part], np.abs(values - want[part]), out=deviations[part])
        edges.append(noise.edges)

    jumpy, kinked = rows_on_edge(recorder.edges, edges, arithmetic, batch)
    pulls = [each for each in given[3:] if each is not None]
    if training:  # a row that nothing pulls on has no gradient to jump
        kinked &= np.any([each.any(axis=(0, 2)) for each in pulls], axis=0)
    exploding = recorder.peaks > arithmetic.roomy
    largest = max(np.abs(finite_part(values)).max(initial=0) for values in want.values())
    may_overflow = bool(exploding.any() or largest > arithmetic.roomy)
    least_gradient = max(0.01 * max(map(_rms, pulls), default=0), _TINY)
    bounds = {}
    for part, values in want.items():
        unit = max(_rms(values), least_gradient) if part.is_gradient else 1.0
        rows = jumpy | exploding | (kinked & part.is_gradient)
        excused = rows[:, None] if part.axes else rows.any()
        backwards = rnn.reversed[part.direction or 0]
        if not part.axes:  # a weight's gradient is one long sum
            deviations[part] += arithmetic.of_sum(steps * batch) * unit
        bound = _bound(part, values, deviations[part], unit, excused, backwards, arithmetic)
        bounds[part] = np.where(valid, bound, 0) if "step" in part.axes else bound
    return Expectation(rnn, outputs, gradients, bounds, kinked, may_overflow)


def _trials(steps: int, width: int, arithmetic: Arithmetic) -> int:
    """The largest of a few deviations is a poor guide, the more so under a small factor."""
    few = width < 24 or (arithmetic.factor < 10 and steps * width <= 1000)
    return 8 if few else 3


def _bound(
    part: Part,
    want: Array,
    deviation: Array,
    unit: float,
    excused: Any,
    backwards: bool,
    arithmetic: Arithmetic,
) -> Array:
    """Errors count absolutely for values below `unit`, and relatively above it."""
    size = np.abs(finite_part(want))
    scale = np.maximum(size, unit)
    # The result's own rounding is the least that can happen to it.
    seen = np.maximum(deviation, arithmetic.relative * size) / scale
    seen = np.where(excused | ~np.isfinite(want), 0, np.nan_to_num(seen, nan=np.inf))
    if part.tensor == "y":  # an error may grow from step to step; early steps stay sharp
        order = slice(None, None, -1 if backwards else 1)
        by_step = seen.max(axis=(1, 2), initial=0, keepdims=True)
        spread = np.maximum.accumulate(by_step[order])[order]
    else:
        spread = seen.max(initial=0)
    allowed = arithmetic.factor * np.maximum(spread, arithmetic.absolute)
    peak = max(size.max(initial=0), unit) if part.is_gradient else unit
    chaotic = allowed * unit > arithmetic.cap * peak
    return np.where(excused | chaotic | (size > arithmetic.roomy), np.inf, allowed * scale)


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


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(finite_part(values)).mean())) if values.size else 0.0
