"""What makes two failures the same, and the least that a case needs to show one."""

import re
from dataclasses import dataclass

from rnnbench.problems.model_tokens import recipe_in
from rnnbench.results.outcomes import IN_SHRUNK_CASE, CaseResult, Outcome

# Two of everything is as easy to read as one, and tells far more mistakes apart.
LEAST_SIZES = {"steps": 2, "batch": 1, "inputs": 2, "hidden": 2, "layers": 2, "projection": 1}
_NOUNS = {"batch": "rows", "hidden": "units", "projection": "projected units"}
_ABOUT_SIZES = ("long", "large")
_GIST_LENGTH = 120


@dataclass(frozen=True)
class Trigger:
    """What is left of a case once it is shrunk, its cell aside."""

    features: tuple[str, ...]
    sizes: tuple[tuple[str, int], ...]  # those that could not be cut to the least

    @classmethod
    def of(cls, token: str) -> "Trigger | None":
        if not (recipe := recipe_in(token)):
            return None
        sizes = ((name, getattr(recipe, name)) for name in LEAST_SIZES)
        return cls(
            tuple(each for each in recipe.features[1:] if each not in _ABOUT_SIZES),
            tuple((name, size) for name, size in sizes if size > LEAST_SIZES[name]),
        )

    def is_in(self, other: "Trigger | None") -> bool:
        if other is None:
            return False
        large_enough = all(dict(other.sizes).get(name, 0) >= size for name, size in self.sizes)
        return large_enough and {*self.features} <= {*other.features}

    def __str__(self) -> str:
        sizes = [f"{size} {_NOUNS.get(name, name)}" for name, size in self.sizes]
        return ", ".join([*self.features, *sizes]) or "nothing special"


def cause_of(result: CaseResult) -> str:
    """The same for all failures with one cause, on any cell. Empty if the cause is unknown."""
    if result.outcome in (Outcome.WRONG, Outcome.CONVENTION):
        return result.diagnosis.removeprefix(IN_SHRUNK_CASE)
    text, _, line = result.message.partition("\nat ")
    return gist(text) + line


def gist(text: str) -> str:
    """Without the figures, names and cells that differ from case to case."""
    varying = r"0x[0-9a-f]+|[\d.]+(e[-+]\d+)?|'\w+'|lstm|gru|rnn|vanilla"
    return re.sub(varying, "", text.lower())[:_GIST_LENGTH]


def fails_alike(one: CaseResult, other: CaseResult) -> bool:
    """As far as can be told without a diagnosis."""
    if (one.outcome, one.symptom) != (other.outcome, other.symptom):
        return False
    return one.symptom is not None or cause_of(one) == cause_of(other)
