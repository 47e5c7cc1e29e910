"""The smallest case that still fails in the same way."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from rnnbench.conformance.triggers import LEAST_SIZES, cause_of, fails_alike, gist
from rnnbench.problems.cases import Case
from rnnbench.problems.tokens import DEFAULTS, Check, Lengths
from rnnbench.results.outcomes import CaseResult
from rnnops import InputError

_VECTOR = 16  # a kernel may take only multiples of this


def smallest_like(
    failure: CaseResult,
    case: Case,
    run: Callable[[Case, bool], CaseResult],
    seconds: float,
    guesses: Iterable[Case] = (),
) -> Case:
    """`run(case, explain)` judges a case. `guesses` are what other failures were shrunk to."""
    deadline = time.monotonic() + seconds

    @cache
    def looks_alike(smaller: Case) -> bool:
        return fails_alike(failure, run(smaller, False))

    def has_the_cause(smaller: Case) -> bool:
        if not failure.diagnosis:
            return looks_alike(smaller)
        return looks_alike(smaller) and gist(cause_of(run(smaller, True))) == gist(
            cause_of(failure)
        )

    start = next(filter(has_the_cause, guesses), case)
    smallest = _shrink(start, looks_alike, deadline)
    if smallest == start or has_the_cause(smallest):
        return smallest
    return _shrink(start, has_the_cause, deadline)  # slower, since each step is diagnosed


def _shrink(case: Case, still_fails: Callable[[Case], bool], deadline: float) -> Case:
    """Drop options and cut sizes for as long as the failure stays, or until `time.monotonic()`."""
    tried = {case}
    while True:
        for smaller in _smaller(case):
            if time.monotonic() > deadline:
                return case
            if smaller not in tried:
                tried.add(smaller)
                if still_fails(smaller):
                    case = smaller
                    break
        else:
            return case


def _smaller(case: Case) -> Iterator[Case]:
    least = LEAST_SIZES
    sizes = {name: getattr(case, name) for name in least if getattr(case, name) > least[name]}
    plain = {name: DEFAULTS[name] for name in case.options() if name != "seed"}
    tiny = {name: least[name] for name in sizes}
    changes: list[dict[str, Any]] = [
        *(tiny | plain, tiny),  # few steps matter where each one restarts a process
        *({name: plain[name]} for name in reversed(plain)),
        *({name: least[name]} for name in ("steps", "batch") if not getattr(case, name)),
        *([{"lengths": Lengths.RAGGED}] if "zero-length" in case.features else []),
        *([{"projected": False, "inputs": least["inputs"]}] if case.projected else []),
        *([{"heads": 2, "hidden": 4}] if case.heads > 1 and case.hidden > 4 else []),
        *([{"check": Check.GRADIENTS}] if case.check.trains else []),
        *([{"direction": "reverse"}] if case.directions == 2 else []),
        *({name: least[name]} for name in sizes),
    ]
    head_size = case.hidden // case.heads
    for share in (2, 4, 8, 16, 32, 64, 128, 256, 512):  # cut ever less, to close in on a border
        changes += [
            {name: max(size - max(size // share, 1), least[name])} for name, size in sizes.items()
        ]
        if case.hidden > case.heads > 1:  # the units must stay a multiple of the heads
            changes.append({"hidden": case.hidden - case.heads * max(head_size // share, 1)})
    for name, size in sizes.items():
        if size > _VECTOR and not size % _VECTOR:
            changes += [{name: _VECTOR}, {name: size - _VECTOR}]
    for change in changes:
        with contextlib.suppress(InputError):  # what remains may need the option
            yield replace(case, **change)
