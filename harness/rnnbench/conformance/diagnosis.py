"""Why a result is wrong: which known mistake gives the same, and how small a case shows it."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from rnnbench.conformance import mistakes
from rnnbench.conformance.checks import Observation
from rnnbench.problems.cases import Case
from rnnbench.problems.problem import Answer, Problem
from rnnbench.problems.tokens import DEFAULTS, Check
from rnnops import InputError, Precision, UnsupportedError
from rnnops.reference.bounds import Expectation, Judgement
from rnnops.reference.parts import named_arrays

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


def convention_of(seen: Observation, problem: Problem, expectation: Expectation) -> str:
    """The other convention that these outputs follow, or nothing."""
    if expectation.judge(seen.outputs).passed or not _shapes_agree(seen, expectation):
        return ""
    for text, mistake in mistakes.conventions(problem):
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


def rounding_sized(judgement: Judgement) -> str:
    """How near a miss is, if it is near enough for less careful arithmetic to explain it."""
    for most in _ROUNDING_SIZED_MARGINS:
        if judgement.margin <= most:
            return f"a rounding-sized miss: at most {most} times the bound"
    return ""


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
    for precision, (least, most) in _USUAL_MARGINS.items():
        judgement = problem.expect(precision).judge(seen.outputs, seen.gradients)
        if judgement.passed and judgement.judged == 1 and judgement.margin <= most:
            if judgement.margin < least:
                return f"errors too large for rounding, but smaller than those of {precision}"
            return f"as accurate as {precision}"
    return ""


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


def shrink(case: Case, still_fails: Callable[[Case], bool], deadline: float) -> Case:
    """Drop options and cut sizes for as long as the failure stays, or until `time.monotonic()`."""
    tried = {case}
    while True:
        for smaller in _smaller(case):
            if time.monotonic() > deadline:
                return case
            if smaller not in tried and still_fails(smaller):
                case = smaller
                break
            tried.add(smaller)
        else:
            return case


def _smaller(case: Case) -> Iterator[Case]:
    # Two of everything is as easy to read as one, and tells far more mistakes apart.
    floors = {"steps": 2, "batch": 1, "inputs": 2, "hidden": 2, "layers": 1, "projection": 1}
    sizes = {name: getattr(case, name) for name in floors if getattr(case, name) > floors[name]}
    changes: list[dict[str, object]] = [
        *({name: DEFAULTS[name]} for name in reversed(case.options()) if name != "seed"),
        *([{"projected": False, "inputs": floors["inputs"]}] if case.projected else []),
        *([{"heads": 2, "hidden": 4}] if case.heads > 1 and case.hidden > 4 else []),
        *([{"check": Check.GRADIENTS}] if case.check.trains else []),
        *([{"direction": "reverse"}] if case.directions == 2 else []),
        *({name: floors[name]} for name in sizes),
    ]
    head_size = case.hidden // case.heads
    for share in (2, 4, 8, 16, 32, 64, 128, 256, 512):  # cut ever less, to close in on a border
        changes += [
            {name: max(size - max(size // share, 1), floors[name])} for name, size in sizes.items()
        ]
        if case.hidden > case.heads > 1:  # the units must stay a multiple of the heads
            changes.append({"hidden": case.hidden - case.heads * max(head_size // share, 1)})
    for change in changes:
        with contextlib.suppress(InputError):  # what remains may need the option
            yield replace(case, **change)  # type: ignore[arg-type]
