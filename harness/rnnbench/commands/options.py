"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from rnnbench.problems.workloads import ALL_SUITES
from rnnops import InputError, Precision
from rnnops.implementation import PRECISIONS

DEFAULT_SITE = Path("reports/local")


def finite(number: float) -> float:
    if not math.isfinite(number):
        raise typer.BadParameter(f"{number} is not a finite number.")
    return number


Impls: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--impl",
        metavar="SPEC",
        help="A name, MODULE:OBJECT, onnx:MODULE or torch:MODULE; repeatable. Named "
        "implementations decide the exit code. Default: native, reference, cuda and the peers, "
        "each where it can run.",
    ),
]
Also: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--also",
        metavar="SPEC",
        help="Add an implementation without naming it: it may be absent; repeatable.",
    ),
]
Suites: TypeAlias = Annotated[
    list[str] | None,
    typer.Option("--suite", metavar="NAME", help=f"One of {', '.join(ALL_SUITES)}; repeatable."),
]
Shapes: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="TOKEN",
        help="A workload such as gru-t50-n8-i40-h64, with -l2, -bi, -heads4, -ragged, -stream or "
        "-train if wanted; repeatable.",
    ),
]
Cells: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--cell",
        metavar="MODULE:CLASS",
        help="A subclass of rnnops.Cell, or such a cell; repeatable. Its cases and workloads take "
        "the place of the usual ones.",
    ),
]
Models: TypeAlias = Annotated[
    list[Path] | None,
    typer.Option(
        "--model", metavar="FILE", help="Check and time this file's recurrent layers; repeatable."
    ),
]
Precisions: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--precision",
        metavar="NAME",
        help=f"One of {', '.join(PRECISIONS)}; repeatable. Default: float32.",
    ),
]
CompareOn: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        metavar="SUITE",
        help="Time the precisions after the first only on this suite; likewise the reference and "
        "what --also adds beside the peers, and those only in the first; repeatable.",
    ),
]
Threads: TypeAlias = Annotated[
    list[int] | None,
    typer.Option(
        min=1,
        max=1024,
        help="The ceiling on CPU threads; repeat it to time under lower ones too. "
        "Default: every usable CPU.",
    ),
]
Processes: TypeAlias = Annotated[
    int, typer.Option(min=1, max=1000, help="Fresh processes to time each implementation in.")
]
Seconds: TypeAlias = Annotated[
    float,
    typer.Option(
        min=0,
        max=3600,
        callback=finite,
        help="Time to spend on each implementation and workload, over all processes.",
    ),
]
Timeout: TypeAlias = Annotated[
    float,
    typer.Option(
        min=0.1, max=86400, callback=finite, help="Seconds after which a call counts as hung."
    ),
]
Seed: TypeAlias = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, help="The seed of weights and inputs.")
]
MachineName: TypeAlias = Annotated[
    str,
    typer.Option(
        "--machine",
        metavar="NAME",
        help="What reports call this machine. They keep it apart from others of its kind.",
    ),
]
Site: TypeAlias = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="Where index.html and results.json go.")
]


def checked_precisions(names: list[str] | None) -> list[Precision]:
    known = {str(each): each for each in PRECISIONS}
    for name in names or ():
        if name not in known:
            raise InputError(f"precision is {name!r}; expected one of {', '.join(PRECISIONS)}")
    return [known[name] for name in dict.fromkeys(names or ["float32"])]
