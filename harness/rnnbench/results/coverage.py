"""How much of one implementation, in one precision, the conformance cases reached."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from rnnbench.problems.model_tokens import recipe_in
from rnnbench.results.outcomes import CaseResult, Outcome, is_barely_tested
from rnnbench.wording import plural

_WITH_KINDS = ("gradients", "lengths")  # like a cell, each stands for features that need it
_SIZES = {"steps": "step", "batch": "row", "inputs": "input", "hidden": "unit"}


@dataclass(frozen=True)
class Coverage:
    ADVICE: ClassVar = "If it is built for one size or one model, give --shape or --model"

    judged: int
    stand_ins: int  # cases that ran in place of refused ones
    never_tested: tuple[str, ...]  # features
    largest: dict[str, int]  # among the judged cases; empty unless a larger one was asked for
    is_thin: bool  # so little was judged that the verdict is undecided

    @classmethod
    def of(cls, results: Sequence[CaseResult]) -> Self:
        judged = [each for each in results if each.outcome.is_judged]
        largest = _largest(judged)
        is_cut = any(size > largest.get(name, size) for name, size in _largest(results).items())
        return cls(
            len(judged),
            sum(bool(each.stands_for) for each in results),
            _never_tested(results) if judged else (),
            largest if is_cut else {},
            is_barely_tested(results),
        )

    @property
    def gaps(self) -> list[str]:
        """In words, the gravest first."""
        gaps = []
        if self.is_thin:
            judged = plural(self.judged, "case")
            gaps.append(f"barely tested: only {judged} could be judged. {self.ADVICE}")
        if self.never_tested:
            gaps.append(f"never tested: {', '.join(self.never_tested)}")
        if self.largest:
            sizes = ", ".join(plural(size, _SIZES[name]) for name, size in self.largest.items())
            gaps.append(f"tested only up to {sizes}")
        return gaps


def _never_tested(results: Sequence[CaseResult]) -> tuple[str, ...]:
    cases: dict[str, set[int]] = defaultdict(set)
    for index, each in enumerate(results):
        for feature in each.features:
            cases[feature].add(index)
    tested = (e for e in results if e.outcome not in (Outcome.UNSUPPORTED, Outcome.UNJUDGED))
    for feature in {feature for each in tested for feature in each.features}:
        del cases[feature]
    cells = {each.features[0] for each in results if each.features}
    wholes = [cases[each] for each in cases.keys() & {*cells, *_WITH_KINDS}]
    missing = (each for each, own in cases.items() if not any(own < whole for whole in wholes))
    return tuple(sorted(missing, key=lambda each: (each not in cells, -len(cases[each]))))


def _largest(results: Sequence[CaseResult]) -> dict[str, int]:
    recipes = list(filter(None, (recipe_in(each.token) for each in results)))
    return {name: max(getattr(each, name) for each in recipes) for name in _SIZES if recipes}
