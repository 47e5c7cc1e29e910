"""The command line: its commands, and how errors become messages and exit codes."""

import io
import os
import sys
import traceback
from typing import Annotated, Any

import typer

import rnnops
from rnnbench import __version__, settings
from rnnbench.commands.bench import bench
from rnnbench.commands.conform import conform
from rnnbench.commands.gate import gate
from rnnbench.commands.implementations import build, list_implementations
from rnnbench.commands.publish import publish
from rnnbench.commands.report import report
from rnnbench.commands.run import run
from rnnbench.exit_codes import ExitCode
from rnnbench.peers import variants
from rnnbench.text import inert
from rnnbench.workers.worker import WorkerError, WorkerRaised

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rnnbench {__version__}")
        raise typer.Exit


@app.callback()
def _rnnbench(
    context: typer.Context,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Check recurrent-network kernels, and time them beside the best.

    Options can also stand in [tool.rnnbench] of ./pyproject.toml.
    """
    variants.defined()  # so that a fault in them is refused before any work
    group: Any = context.command
    name = str(context.invoked_subcommand)
    context.default_map = {name: settings.defaults_for(name, group.commands, settings.read())}


app.command()(run)
app.command("list", short_help="Show the implementations, and which can run here.")(
    list_implementations
)
app.command()(build)
app.command(short_help="Is a kernel right? Check it against the reference.")(conform)
app.command(short_help="How fast is it? Time it beside others.")(bench)
app.command(short_help="Did a change make it worse? Compare with a commit.")(gate)
app.command(short_help="Turn results files into a site.")(report)
app.command(short_help="Add results to a git branch that keeps their history.")(publish)


def main() -> None:
    """A command ends with `typer.Exit(code)`, or raises one of the library's errors."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # its encoding may lack the micro sign
    try:
        app(prog_name="rnnbench")
    except Exception as error:
        if os.environ.get("RNNBENCH_TRACEBACK") == "1":
            print(inert(traceback.format_exc()), end="", file=sys.stderr)
        message, code = _explain(error)
        print(inert(f"error: {message}"), file=sys.stderr)
        sys.exit(code)


def _explain(error: Exception) -> tuple[str, ExitCode]:
    if isinstance(error, WorkerRaised):
        usage = error.is_a(rnnops.InputError)
        return error.explanation, ExitCode.USAGE if usage else ExitCode.BROKEN
    if isinstance(error, rnnops.InputError):
        return str(error), ExitCode.USAGE
    if isinstance(error, rnnops.Error | WorkerError | OSError):
        return str(error), ExitCode.BROKEN
    hint = "This is a fault in rnnbench; RNNBENCH_TRACEBACK=1 shows where."
    return f"{type(error).__name__}: {error}\n{hint}", ExitCode.BROKEN
