"""`rnnbench report`."""

from pathlib import Path
from typing import Annotated

import typer

from rnnbench.commands import options
from rnnbench.files import OutputFiles, require_writable, warn, write_atomically
from rnnbench.report.archive import OLDER_RUNS, RESULTS, read
from rnnbench.report.site import PAGE, require_site, write_history
from rnnbench.report.terminal import verdict_lines
from rnnbench.text import inert, one_line
from rnnbench.wording import plural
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

    The exit code says whether that worked. The runs' own verdict is printed.
    """
    build_site(files, out, headline)


def build_site(
    files: list[Path], out: Path, headline: Path | None = None, with_older: bool = True
) -> None:
    require_site(out)
    if headline:
        if headline.suffix != ".svg":
            raise InputError(f"headline is {headline}; expected a name that ends in .svg")
        require_writable(headline)
    archive = read(files)
    for path in archive.foreign:
        warn(f"passed over {path}, which is no results file")
    images = {}
    if headline:
        from rnnbench.report.headline import draw  # matplotlib is slow to import

        images[headline] = draw(archive.chapters)
    with OutputFiles().attempt():  # first, since the disk may have no room for the rest
        print(inert("\n".join(verdict_lines(archive.chapters))))
    write_history(out, archive, with_older)
    for path, image in images.items():
        write_atomically(path, image)
    if archive.older:
        newest = f"the newest {len(archive.runs)} of {plural(len(archive.sources), 'run')}"
        rest = out / OLDER_RUNS if with_older else "the data branch"
        print(one_line(f"{out / RESULTS} holds {newest}, and {rest} the rest"))
    print(one_line(f"Report: {out / PAGE}"))
