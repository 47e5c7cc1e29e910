"""Why a result is wrong: what it looks like, and which known mistake gives the same."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rnnbench.conformance import mistakes
from rnnbench.conformance.checks import Observation
from rnnbench.problems.problem import Answer, Problem
from rnnbench.results.outcomes import Symptom
from rnnops import Precision, UnsupportedError
from rnnops.arrays import Array
from rnnops.reference.bounds import Expectation, Judgement
from rnnops.reference.parts import named_arrays, split

# The bounds are the unchanged problem's, and a changed one may be somewhat more sensitive.
_LOOSENESS = 4.0
# The least and the most margin usual for an honest result. Outside them, its precision is another.
_USUAL_MARGINS: dict[Precision, tuple[float, float]] = {
    "float32": (0.002, 0.3),
    "float16": (0.007, 0.15),
    "bfloat16": (0.02, 0.4),
}
# Findings are grouped by their text, so it holds one of these and not the margin itself.
_ROUNDING_SIZED_MARGINS = (1.5, 3, 10)
# Where bounds are wide, a few times the bound is as large as the values. Rounding stays below this.
_ROUNDING_SIZED_SHARE = 0.3


def convention_of(
    seen: Observation, problem: Problem, expectation: Expectation, cuts: Sequence[int] = ()
) -> str:
    """The other convention that these outputs follow, or nothing.

    `cuts` are the steps at which a later call of a stream took over.
    """
    if expectation.judge(seen.outputs).passed or not _shapes_agree(seen, expectation):
        return ""
    for text, mistake in mistakes.conventions(problem, cuts):
        if _distance(seen, expectation, (_answer(mistake)[0], None)) <= 1:
            return text
    if np.isnan(expectation.outputs.y).any():
        restored = [
            None if want is None else np.where(np.isnan(want), np.nan, got)
            for got, want in zip(seen.outputs, expectation.outputs, strict=True)
        ]
        if expectation.judge(restored).passed:
            return "a NaN in the input gives numbers in its row's outputs"
    return ""


def explain(
    seen: Observation, judgement: Judgement, problem: Problem, expectation: Expectation
) -> str:
    """The first known mistake that gives what was seen, or nothing."""
    if judgement.part is None:
        return ""
    backward = judgement.part.is_gradient
    limit = min(_LOOSENESS, judgement.margin / _LOOSENESS)
    known = mistakes.gradient_mistakes if backward else mistakes.forward_mistakes
    if not backward and problem.dropout_seed is None:
        problem = replace(problem, upstream=None)
    for text, mistake in known(problem):
        with contextlib.suppress(UnsupportedError):  # not every changed cell can be trained
            outputs, gradients = _answer(mistake)
            if _distance(seen, expectation, (outputs, gradients if backward else None)) <= limit:
                return text
    return ""


def symptom(seen: Observation, judgement: Judgement, expectation: Expectation) -> Symptom:
    """Of a result that is out of bounds."""
    if judgement.part is None:
        return Symptom.MALFORMED
    backward = judgement.part.is_gradient
    if any(
        np.isfinite(want[~np.isfinite(got)]).any() for got, want, _ in _misses(seen, expectation)
    ):
        return Symptom.NOT_FINITE_GRADIENTS if backward else Symptom.NOT_FINITE
    if rounding_sized(seen, judgement, expectation):
        return Symptom.NEAR_MISS_IN_GRADIENTS if backward else Symptom.NEAR_MISS
    if backward:
        return Symptom.GRADIENTS
    return Symptom.ZEROS if _starts_with_zeros(seen, expectation) else Symptom.VALUES


def rounding_sized(seen: Observation, judgement: Judgement, expectation: Expectation) -> str:
    """How near a miss is, if it is near enough for less careful arithmetic to explain it."""
    most = next((each for each in _ROUNDING_SIZED_MARGINS if judgement.margin <= each), None)
    if most and all(
        (np.abs(got - want) <= _ROUNDING_SIZED_SHARE * np.maximum(np.abs(want), usual)).all()
        for got, want, usual in _misses(seen, expectation)
    ):
        return f"a rounding-sized miss: at most {most} times the bound"
    return ""


@np.errstate(all="ignore")
def _misses(seen: Observation, expectation: Expectation) -> list[tuple[Array, Array, float]]:
    """For each part: the values that are out of bounds, those due there, and their usual size."""
    rnn, misses = expectation.rnn, []
    due = split(rnn, expectation.outputs, seen.gradients and expectation.gradients)
    for part, got in split(rnn, seen.outputs, seen.gradients).items():
        want, bound = due[part], expectation.bounds[part]
        known = np.isfinite(want)
        wrong = known & ~(np.abs(got - want) <= bound)
        if wrong.any():
            misses.append((got[wrong], want[wrong], float(np.abs(want[known]).mean())))
    return misses


def describe(seen: Observation, problem: Problem, expectation: Expectation) -> str:
    """What can be said of wrong results that match no known mistake."""
    if not _shapes_agree(seen, expectation):
        return ""
    if not problem.valid.all():
        y, *states = seen.outputs
        if expectation.judge((np.where(problem.valid, y, 0), *states), seen.gradients).passed:
            return "y is right, but not zero in the padding"
        if not np.isfinite(problem.x[~problem.valid[:, :, 0]]).all() and _has_nan(seen):
            return "NaN in the padding reaches the results"
    if not problem.ends.any():
        return "with no steps, the state is neither the initial one nor zero: unwritten memory?"
    due = np.isnan(expectation.outputs.y).any(axis=(0, 2))
    if due.any() and np.isnan(seen.outputs[0])[:, ~due].any():
        return "a NaN in one row's input reaches other rows"
    if _has_nan(seen) and not due.any():
        return "NaN where a number is due: an overflow, or memory that was never written"
    if _starts_with_zeros(seen, expectation):
        return "zeros where other values are due: a part that is never computed or written?"
    for precision, (least, most) in _USUAL_MARGINS.items():
        judgement = problem.expect(precision).judge(seen.outputs, seen.gradients)
        if judgement.passed and judgement.judged == 1 and judgement.margin <= most:
            if judgement.margin < least:
                return f"errors too large for rounding, but smaller than those of {precision}"
            return f"as accurate as {precision}"
    return ""


def _starts_with_zeros(seen: Observation, expectation: Expectation) -> bool:
    """Whether all the wrong values of the first wrong part are 0."""
    return any(not got.any() for got, _, _ in _misses(seen, expectation)[:1])


def _has_nan(seen: Observation) -> bool:
    return any(np.isnan(each).any() for each in named_arrays(seen.outputs, seen.gradients).values())


def _shapes_agree(seen: Observation, expectation: Expectation) -> bool:
    return not expectation.malformed(seen.outputs, seen.gradients)


def _answer(mistake: Problem | Callable[[], Answer]) -> Answer:
    return mistake.solve() if isinstance(mistake, Problem) else mistake()


def _distance(seen: Observation, expectation: Expectation, answer: Answer) -> float:
    """The margin of what was seen, were `answer` the right one."""
    outputs, gradients = answer
    # A mistake may put values into the padding, where the bound was 0.
    widest = max(each[np.isfinite(each)].max(initial=0) for each in expectation.bounds.values())
    bounds = {part: np.where(each == 0, widest, each) for part, each in expectation.bounds.items()}
    other = replace(expectation, outputs=outputs, gradients=gradients, bounds=bounds)
    judgement = other.judge(seen.outputs, gradients and seen.gradients)
    return judgement.margin if judgement.judged else np.inf
