"""Tests of the suite itself: faults are planted in a copy of the reference, and must be caught."""

import inspect
import re
import tomllib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from types import CodeType
from typing import Any

from rnnbench.conformance.mistakes import with_mantissa
from rnnbench.conformance.mutation.claims import EVERYTHING, SLOW_CHECKS, Narrowed, Narrowing
from rnnbench.conformance.trial import InProcess, Trial
from rnnbench.results.outcomes import CaseResult
from rnnops import Implementation, reference
from rnnops.reference import activations, cells, declared, sequence

NAMEABLE_KINDS = ("layout", "option")
LEAST_NAMED = 0.8

_SIZES = {"t": "steps", "n": "batch", "i": "inputs", "h": "hidden", "l": "layers"}
# Whatever it is asked for, a mutant computes in float32. Its activations are off by ERROR.
_IN_EVERY_MUTANT = (
    ('if precision not in ("float64", "float32"):', "if False:"),
    (
        "        return ReferenceKernel(",
        "        precision = 'float32'\n        return ReferenceKernel(",
    ),
    (
        "    y = activate(activation, x, clip)\n",
        "    y = activate(activation, x, clip)\n"
        "    if ERROR and activation.kind in ('sigmoid', 'tanh'):\n"
        "        y = y - ERROR * np.sin(7 * y)\n",
    ),
)


@dataclass(frozen=True)
class Fault:
    """An entry of faults.toml, which explains the fields."""

    kind: str
    name: str
    edits: Sequence[Sequence[str]]
    cause: str = ""
    needs: str = ""
    likely: str = ""

    def can_show(self, narrowing: Narrowing) -> bool:
        return not {*self.needs.split()} & {*narrowing.lacks.split()}

    @cached_property
    def code(self) -> CodeType:
        source = _source()
        for old, new in (*self.edits, *_IN_EVERY_MUTANT):
            if (count := source.count(old)) != 1:
                raise ValueError(f"{self.name}: {old!r} occurs {count} times, not once")
            source = source.replace(old, new)
        return compile(source, f"<{self.name}>", "exec")


NO_FAULT = Fault("control", "no fault", ())


@dataclass(frozen=True)
class MutantResult:
    fault: Fault
    failure: CaseResult | None = None  # of the first case that caught it
    trial: Trial | None = None  # that case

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


@cache
def _source() -> str:
    """The reference's modules as one text."""
    source = "\n".join(map(inspect.getsource, (activations, cells, declared, sequence, reference)))
    return re.sub(r"(?m)^from rnnops\.reference.*$", "", source)


def plant(fault: Fault, activation_error: float = 0.0) -> Implementation:
    """The reference, edited and run afresh."""
    namespace: dict[str, Any] = {
        "__name__": __name__,
        "replace": replace,
        "with_mantissa": with_mantissa,
        "KEPT": {},  # for faults that remember earlier calls
        "ERROR": activation_error,
    }
    exec(fault.code, namespace)
    make: Callable[[str], Implementation] = namespace["Reference"]
    return make(fault.name)


def hunt(
    fault: Fault, trials: Sequence[Trial], narrowing: Narrowing = EVERYTHING, explain: bool = True
) -> MutantResult:
    """Run the mutant until a case fails, the likeliest cases first."""
    subject = InProcess(Narrowed(plant(fault, narrowing.activation_error), narrowing))
    for trial in _likeliest_first(fault, trials):
        result = trial.run(subject, strict=True, explain=explain)
        if result.outcome.is_failure:
            return MutantResult(fault, result, trial)
    return MutantResult(fault)


def _likeliest_first(fault: Fault, trials: Sequence[Trial]) -> list[Trial]:
    words = {*fault.needs.split(), *fault.likely.split()}
    sizes = {_SIZES[word[0]]: int(word[1:]) for word in words if word[1:].isdigit()}

    is_backward = fault.kind == "gradient" or "gradients" in words

    def unlikeness(trial: Trial) -> tuple[bool, bool, bool, int]:
        features, is_slow = _traits(trial)
        is_small = bool(sizes) and any(getattr(trial.case, name) < sizes[name] for name in sizes)
        return is_small, is_slow, ("gradients" in features) != is_backward, -len(words & features)

    return sorted(trials, key=unlikeness)


@cache
def _traits(trial: Trial) -> tuple[frozenset[str], bool]:
    return frozenset(trial.case.features), trial.case.check.manner in SLOW_CHECKS
