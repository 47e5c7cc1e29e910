"""What the gate is asked to do, and how base's settings bind head's."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from rnnbench.conformance import Case, default_cases
from rnnbench.gate.sides import Side
from rnnbench.problems.cells import NamedCell, named_cells
from rnnbench.timing.benchmark import Programme
from rnnbench.timing.plan import Effort
from rnnops import Precision

# The settings through which a change could go easy on itself. Each side has its own `build`, and a
# known failure never excuses what base got right, so those two need no place here.
GOVERNED = (
    *("impl", "precision", "source", "always-time", "accept", "max-size", "seed", "timeout"),
    *("floor", "error-rate", "budget", "threads", "suite", "shape", "cell"),
    *("model", "steps", "batch", "input", "weights", "dialect", "nonlinearity"),
    *("direction", "train"),
)


@dataclass(frozen=True)
class Request:
    base: str
    impls: Sequence[str]
    programme: Programme
    precisions: Sequence[Precision] = ("float32",)
    cells: Sequence[NamedCell] = ()
    usual_cases: bool = True  # the default set, besides those of the cells
    build: str = ""
    sources: Sequence[str] = ()
    known_failures: Path | None = None
    max_size: int | None = None
    accept: Sequence[str] = ()
    always_time: bool = False
    floor: float = 0.02
    error_rate: float = 0.01
    budget: float = 120.0
    threads: int = 1
    timeout: float = Effort.timeout
    seed: int = Effort.seed
    machine: str = ""
    usual_workloads: bool = False  # the gate's own, which another commit of rnnbench may vary
    on_command_line: Collection[str] = ()  # the options that were given there, which stand
    outputs: Collection[Path] = ()  # files that are no part of head
    # This request as it would be with these settings taken from that side's pyproject.toml.
    with_settings: Callable[[Side, Collection[str]], "Request"] | None = None

    @property
    def own_cells(self) -> list[NamedCell]:
        """Those that are not rnnops's."""
        return [each for each in self.cells if each.spec]

    def cases(self) -> list[Case]:
        usual = default_cases(self.seed) if self.usual_cases else []
        theirs = default_cases(self.seed, cells=self.cells) if self.cells else []
        return list({each.token: each for each in (*usual, *theirs)}.values())


def strictest(head: Request, base: Request) -> Request:
    """All that either asks for. Where neither value is the stricter, it is base's."""
    workloads = {each.token: each for each in head.programme.workloads}
    workloads |= {each.token: each for each in base.programme.workloads}
    omissions = base.programme.omissions | head.programme.omissions
    sizes = (head.max_size, base.max_size)
    return replace(
        head,
        impls=_both(head.impls, base.impls),
        programme=Programme(
            list(workloads.values()),
            {what: why for what, why in omissions.items() if what not in workloads},
        ),
        usual_workloads=head.usual_workloads or base.usual_workloads,
        cells=named_cells([*head.cells, *base.cells]),
        usual_cases=head.usual_cases or base.usual_cases,
        precisions=_both(head.precisions, base.precisions),
        sources=_both(head.sources, base.sources),
        max_size=None if None in sizes else max(size or 0 for size in sizes),
        accept=[each for each in head.accept if each in base.accept],
        always_time=head.always_time or base.always_time,
        floor=min(head.floor, base.floor),
        error_rate=min(head.error_rate, base.error_rate),
        budget=max(head.budget, base.budget),
        timeout=min(head.timeout, base.timeout),
        threads=base.threads,
        seed=base.seed,
    )


def overruled(head: Request, governing: Request) -> list[str]:
    """What the run does otherwise than head asked, in words."""

    def value(request: Request, name: str) -> Any:
        held = getattr(request, name)
        if isinstance(held, Programme):
            return [each.token for each in held.workloads]
        return list(held) if isinstance(held, tuple) else held

    names = (each.name for each in fields(Request) if each.name != "usual_workloads")
    spelling = {"impls": "impl", "precisions": "precision", "sources": "source"}
    spelling |= {"programme": "workloads", "cells": "cell", "usual_cases": "cases"}
    return [
        spelling.get(name, name.replace("_", "-"))
        for name in names
        if value(head, name) != value(governing, name)
    ]


def _both(first: Sequence[Any], second: Sequence[Any]) -> list[Any]:
    return list(dict.fromkeys([*first, *second]))
