"""Tests of the suite itself: faults are planted in a copy of the reference, and must be caught."""

import inspect
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from typing import Any

from rnnbench.conformance.mistakes import with_mantissa
from rnnbench.conformance.trial import InProcess, Trial
from rnnbench.results.outcomes import CaseResult
from rnnops import Implementation, reference
from rnnops.reference import activations, cells, declared, sequence

NAMEABLE_KINDS = ("layout", "option")
LEAST_NAMED = 0.8

# Whatever it is asked for, a mutant computes in float32.
_ANY_PRECISION = (
    ('if precision not in ("float64", "float32"):', "if False:"),
    (
        "        return ReferenceKernel(",
        "        precision = 'float32'\n        return ReferenceKernel(",
    ),
)


@dataclass(frozen=True)
class Fault:
    """Each edit replaces text that occurs once in the reference's source."""

    kind: str
    name: str
    edits: Sequence[Sequence[str]]
    cause: str = ""  # words that a right diagnosis has


@dataclass(frozen=True)
class MutantResult:
    fault: Fault
    failure: CaseResult | None  # the first case that caught it

    @property
    def named(self) -> bool:
        cause = self.fault.cause
        return bool(self.failure and cause and cause in self.failure.diagnosis)


def faults() -> list[Fault]:
    table = tomllib.loads(files(__name__).joinpath("faults.toml").read_text(encoding="utf-8"))
    return [
        Fault(kind, name, **entry)
        for kind, entries in table.items()
        for name, entry in entries.items()
    ]


def plant(fault: Fault) -> Implementation:
    """The reference's modules as one text, edited and run afresh."""
    source = "\n".join(map(inspect.getsource, (activations, cells, declared, sequence, reference)))
    source = re.sub(r"(?m)^from rnnops\.reference.*$", "", source)
    for old, new in (*fault.edits, *_ANY_PRECISION):
        if source.count(old) != 1:
            raise ValueError(f"{fault.name}: {old!r} occurs {source.count(old)} times, not once")
        source = source.replace(old, new)
    namespace: dict[str, Any] = {
        "__name__": __name__,
        "replace": replace,
        "with_mantissa": with_mantissa,
        "KEPT": {},  # for faults that remember earlier calls
    }
    exec(compile(source, f"<{fault.name}>", "exec"), namespace)
    make: Callable[[str], Implementation] = namespace["Reference"]
    return make(fault.name)


def hunt(fault: Fault, trials: Sequence[Trial]) -> MutantResult:
    """Run the mutant until a case fails."""
    subject = InProcess(plant(fault))
    results = (trial.run(subject, strict=True) for trial in trials)
    return MutantResult(fault, next((each for each in results if each.outcome.is_failure), None))
