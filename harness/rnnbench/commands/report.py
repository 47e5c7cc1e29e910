"""`rnnbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from rnnbench import results
from rnnbench.commands import options
from rnnbench.report.site import PAGE, require_site, write_site


def report(
    files: Annotated[
        list[Path], typer.Argument(metavar="RESULTS...", help="Files from run, bench or conform.")
    ],
    out: options.Site = options.DEFAULT_SITE,
) -> None:
    """Merge results files into one, and make its page.

    The exit code says whether that worked. The runs' own verdict is in the file.
    """
    runs = results.merge(run for path in files for run in results.load(path))
    require_site(out)
    write_site(out, runs)
    print(f"Report: {out / PAGE}")
