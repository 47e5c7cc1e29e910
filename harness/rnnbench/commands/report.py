"""`rnnbench report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rnnbench.commands import options
from rnnbench.files import require_writable, write_atomically
from rnnbench.report.archive import read
from rnnbench.report.site import PAGE, RESULTS, require_site, write_history
from rnnbench.report.wording import plural
from rnnbench.text import one_line
from rnnops import InputError


def report(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="RESULTS...", help="Results files, or directories to search."),
    ],
    out: options.Site = options.DEFAULT_SITE,
    headline: Annotated[
        Path | None,
        typer.Option(metavar="FILE.svg", help="Also draw the mean speed-ups, for a README."),
    ] = None,
) -> None:
    """Merge results files from any shards, machines and commits into a site.

    The exit code says whether that worked. The runs' own verdict is in the file.
    """
    require_site(out)
    if headline:
        if headline.suffix != ".svg":
            raise InputError(f"headline is {headline}; expected a name that ends in .svg")
        require_writable(headline)
    archive = read(files)
    for path in archive.foreign:
        print(one_line(f"passed over {path}, which is no results file"), file=sys.stderr)
    images = {}
    if headline:
        from rnnbench.report.headline import draw  # matplotlib is slow to import

        images[headline] = draw(archive.chapters)
    write_history(out, archive)
    for path, image in images.items():
        write_atomically(path, image)
    if len(archive.runs) < len(archive.sources):
        runs = plural(len(archive.sources), "run")
        print(f"{out / RESULTS} holds the newest {len(archive.runs)} of {runs}; keep the inputs")
    print(f"Report: {out / PAGE}")
