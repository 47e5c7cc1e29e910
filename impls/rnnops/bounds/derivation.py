"""The bounds of one call, from an exact run of the reference and a few noisy ones."""

from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array, to_host
from rnnops.bounds.arithmetic import ARITHMETIC, Arithmetic, finite_part
from rnnops.bounds.classic import ClassicProbe
from rnnops.bounds.declared import DeclaredProbe
from rnnops.bounds.expectation import Expectation
from rnnops.bounds.systematic import Drift
from rnnops.implementation import Gradients, Outputs, Precision
from rnnops.reference.parts import Part, exact, split
from rnnops.reference.sequence import ReferenceKernel
from rnnops.rnn import RNN, state_for_batch

Upstream: TypeAlias = tuple[Array, Array | None, Array | None]

_TINY = 1e-30  # kernels may flush what is near float32's least value to zero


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
    activation_error: float = 0.0,
) -> Expectation:
    """The expectation for one time-major call; with `upstream=(dy, dh, dc)`, for gradients too.

    `activation_error` is what the implementation declares.
    """
    arithmetic, training = ARITHMETIC[precision].allowing(activation_error), upstream is not None
    steps, batch, _ = x.shape
    if h0 is None and rnn.h0 is not None:
        h0 = state_for_batch("h0", rnn.h0, batch)
    if c0 is None and rnn.c0 is not None:
        c0 = state_for_batch("c0", rnn.c0, batch)
    rnn = rnn.without_initial_state().map_weights(exact)
    ends = np.full(batch, steps) if lengths is None else np.asarray(to_host(lengths))
    valid = np.arange(steps)[:, None, None] < ends[:, None]

    def exact_copies(sequence: Array, *states: Array | None) -> list[Array | None]:
        unpadded = np.where(valid, exact(sequence), 0)  # the padding may hold anything
        return [unpadded, *(None if each is None else exact(each) for each in states)]

    given = exact_copies(x, h0, c0) + (exact_copies(*upstream) if upstream else [])

    def run(kernel: ReferenceKernel, arrays: list[Any]) -> tuple[Outputs, Gradients | None]:
        if not training and dropout_seed is None:
            return kernel(arrays[0], arrays[1], arrays[2], ends), None
        outputs, pullback = kernel.vjp(arrays[0], arrays[1], arrays[2], ends, dropout_seed)
        return outputs, pullback(*arrays[3:]) if training else None

    probe = (DeclaredProbe if rnn.cell.traits.declared else ClassicProbe)(
        rnn, arithmetic, batch, training
    )
    outputs, gradients = run(probe.exact(), given)
    want = split(rnn, outputs, gradients)
    deviations = {part: np.zeros_like(values) for part, values in want.items()}
    for trial in range(_trials(steps, batch * rnn.state_size, arithmetic)):
        # An approximation errs alike whenever it meets the same value.
        persistent = trial % 3 != 0 if activation_error else trial % 3 == 2
        noisy = probe.noisy(given, seed=trial, persistent=persistent)
        for part, values in split(rnn, *run(*noisy)).items():
            np.maximum(deviations[part], np.abs(values - want[part]), out=deviations[part])

    jumpy, kinked, exploding = probe.doubtful_rows()
    pulls = [each for each in given[3:] if each is not None]
    if training:  # a row that nothing pulls on has no gradient to jump
        kinked &= np.any([each.any(axis=(0, 2)) for each in pulls], axis=0)
    largest = max(np.abs(finite_part(values)).max(initial=0) for values in want.values())
    may_overflow = bool(exploding.any() or largest > arithmetic.roomy)
    least_gradient = max(0.01 * max(map(_rms, pulls), default=0), _TINY)
    bounds, drifts = {}, {}
    is_coarse = arithmetic.relative > ARITHMETIC["float32"].relative
    for part, values in want.items():
        unit = max(_rms(values), least_gradient) if part.is_gradient else 1.0
        rows = jumpy | exploding | (kinked & part.is_gradient)
        excused = rows[:, None] if part.axes else rows.any()
        backwards = rnn.reversed[part.direction or 0]
        if not part.axes:  # a weight's gradient is one long sum
            deviations[part] += arithmetic.of_sum(steps * batch) * unit
        bound = _bound(part, values, deviations[part], unit, excused, backwards, arithmetic)
        bounds[part] = np.where(valid, bound, 0) if "step" in part.axes else bound
        if is_coarse and (drift := Drift.of(values, deviations[part], bounds[part], arithmetic)):
            drifts[part] = drift
    return Expectation(rnn, outputs, gradients, bounds, kinked, may_overflow, drifts)


def _trials(steps: int, width: int, arithmetic: Arithmetic) -> int:
    """The largest of a few deviations is a poor guide, the more so under a small factor."""
    few = width < 24 or (arithmetic.factor < 10 and steps * width <= 1000)
    return 8 if few else 6 if arithmetic.activation_error else 3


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


def _rms(values: Array) -> float:
    return float(np.sqrt(np.square(finite_part(values)).mean())) if values.size else 0.0
