"""Options that several commands share."""

import math
from pathlib import Path
from typing import Annotated, TypeAlias

import typer

from rnnbench.problems.workloads import ALL_SUITES
from rnnops import InputError, Precision
from rnnops.implementation import PRECISIONS

DEFAULT_SITE = Path("reports/local")
IMPL_HELP = (
    "An implementation: a name from `rnnbench list`, or your own as MODULE:OBJECT, onnx:MODULE or "
    "torch:MODULE; repeatable."
)


def finite(number: float) -> float:
    if not math.isfinite(number):
        raise typer.BadParameter(f"{number} is not a finite number.")
    return number


Impls: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--impl",
        metavar="SPEC",
        help=f"{IMPL_HELP} These decide the exit code. Default: native, reference, cuda and the "
        "peers, each where it can run.",
    ),
]
Also: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--also",
        metavar="SPEC",
        help="Also run this implementation, to compare with. It may be missing, and its faults do "
        "not decide the exit code, unless it is one of rnnbench's own and no --impl is given; "
        "repeatable.",
    ),
]
Suites: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--suite",
        metavar="NAME",
        help=f"A set of workloads to time: {', '.join(ALL_SUITES)}; repeatable.",
    ),
]
Shapes: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--shape",
        metavar="TOKEN",
        help="A workload to time. gru-t50-n8-i40-h64 has 50 steps, a batch of 8, 40 inputs and 64 "
        "units. Add -l2 (layers), -bi, -heads4, -ragged, -stream or -train; repeatable.",
    ),
]
Cells: TypeAlias = Annotated[
    list[str] | None,
    typer.Option(
        "--cell",
        metavar="MODULE:CLASS",
        help="A cell of your own: a subclass of rnnops.Cell, or an instance; repeatable. Its cases "
        "and workloads take the place of the usual ones.",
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
        help="Shorten a large run: time further precisions, the reference and further builds only "
        "on this suite. The last two are timed only in the first precision; repeatable.",
    ),
]
Threads: TypeAlias = Annotated[
    list[int] | None,
    typer.Option(
        min=1,
        max=1024,
        metavar="N",
        help="The most CPU threads that a kernel may use; repeat it to time with fewer too. "
        "Default: every usable CPU.",
    ),
]
Processes: TypeAlias = Annotated[
    int,
    typer.Option(
        min=1, max=1000, metavar="N", help="Fresh processes to time each implementation in."
    ),
]
Seconds: TypeAlias = Annotated[
    float,
    typer.Option(
        min=0,
        max=3600,
        callback=finite,
        metavar="SECONDS",
        help="Time to spend on each implementation and workload, over all processes.",
    ),
]
Timeout: TypeAlias = Annotated[
    float,
    typer.Option(
        min=0.1,
        max=86400,
        callback=finite,
        metavar="SECONDS",
        help="How long a case or a call may take before it counts as hung.",
    ),
]
Seed: TypeAlias = Annotated[
    int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="The seed of weights and inputs.")
]
KnownFailures: TypeAlias = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        metavar="PATH",
        help="The failures to excuse: a file of them, or a folder with an IMPL.txt for each "
        "implementation.",
    ),
]
MaxSize: TypeAlias = Annotated[
    int | None,
    typer.Option(
        min=0, metavar="N", help="Leave out conformance cases of more than N multiply-adds."
    ),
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
