"""`rnnbench publish`."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands.report import build_site
from rnnbench.publishing import BRANCH, DataBranch
from rnnbench.report.site import require_site
from rnnbench.repository import Repository
from rnnbench.text import one_line
from rnnbench.wording import plural
from rnnops import InputError


def publish(
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="RESULTS", help="The results files to add.")
    ] = None,
    branch: Annotated[str, typer.Option(metavar="NAME", help="The data branch.")] = BRANCH,
    push: Annotated[
        str | None,
        typer.Option(
            metavar="REMOTE", help="Add to the branch of this remote or URL, not to the local one."
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Build the site of the whole branch here.")
    ] = None,
) -> None:
    """Add runs to a data branch of this git repository, and build the site of its history.

    Nothing is checked out, and nothing is pushed without --push.
    """
    if not files and not out:
        raise InputError("there is nothing to do; expected results files to add, or --out")
    if push == "":
        raise InputError("--push is empty; expected a remote's name or URL")
    runs = results.merge(run for path in files or () for run in results.load(path))
    if out:
        require_site(out)
    data = DataBranch(Repository.around(Path.cwd()), branch, push)
    commit, added = data.add(runs)
    if commit is None:
        raise InputError(f"there is no branch {data}; name a results file to start it")
    if runs:
        old = f" ({len(runs) - added} already there)" * (added < len(runs))
        print(one_line(f"Added {plural(added, 'run')} to {data}{old}"), flush=True)
    if out:
        _build_site(data, commit, out)


def _build_site(data: DataBranch, commit: str, out: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="rnnbench-site-") as scratch:
        try:
            build_site(data.export(commit, Path(scratch)), out, with_older=False)
        except InputError as error:
            raise InputError(str(error).replace(f"{scratch}/", f"{data}: ")) from None
