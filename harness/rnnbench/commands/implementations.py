"""`rnnbench list` and `rnnbench build`."""

import inspect
from itertools import islice
from typing import Annotated

import typer

from rnnbench.exit_codes import ExitCode
from rnnbench.peers import TARGETS, variants
from rnnbench.report.terminal import print_table
from rnnbench.roster import BUILD_SECONDS, examine
from rnnbench.text import inert
from rnnbench.workers.process import Session
from rnnbench.workers.worker import Contestant, Worker
from rnnops import InputError, UnavailableError
from rnnops.implementation import why_unavailable
from rnnops.registry import registered


def list_implementations(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="Only these, with all their details. Exit with 4 unless all can run.",
        ),
    ] = None,
) -> None:
    """Show the implementations, whether each can run here, and why not."""
    everything = [*(registered() | TARGETS), *variants.defined()]
    entrants = [each for each, _ in examine(names or everything, build=False)]
    rows = [
        [
            each.implementation,
            "no" if each.absence else "yes",
            each.absence or _details(each.details, in_full=bool(names)),
        ]
        for each in entrants
    ]
    print_table(["implementation", "runs here", "details"], rows)
    if names and any(each.absence for each in entrants):
        raise typer.Exit(ExitCode.BROKEN)


def _details(details: dict[str, str], in_full: bool) -> str:
    """The first says what it is: a compiler, or a runtime's version."""
    shown = islice(details.items(), None if in_full else 1)
    return "; ".join(f"{key}: {value}" for key, value in shown)


def build(
    name: Annotated[str, typer.Argument(metavar="NAME", help="An implementation, as for --impl.")],
    arch: Annotated[
        list[str] | None,
        typer.Option(metavar="sm_90", help="Compile for this GPU, which need not be here."),
    ] = None,
) -> None:
    """Build one implementation now, and say what was built."""
    with Worker(Contestant(name)) as worker:
        for target in list(arch or ()) or [""]:
            print(inert(worker.call(f"{__name__}:build_in_worker", target, timeout=BUILD_SECONDS)))


def build_in_worker(session: Session, arch: str) -> str:
    implementation = session.implementation
    build = getattr(implementation, "build", None)
    if arch:
        if build is None or "arch" not in inspect.signature(build).parameters:
            raise InputError(f"--arch is for GPU kernels, and {session.impl} takes none")
        return str(build(arch=arch))
    if build:
        return str(build())
    if reason := why_unavailable(implementation):
        raise UnavailableError(reason)
    return f"{session.impl} has nothing to build"
