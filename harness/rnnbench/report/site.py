"""The directory that `run` and `report` leave: a results file and its page."""

from collections.abc import Sequence
from pathlib import Path

from rnnbench import results
from rnnbench.files import require_writable, write_atomically

PAGE, RESULTS = "index.html", "results.json"


def require_site(directory: Path) -> None:
    for name in (PAGE, RESULTS):
        require_writable(directory / name)


def write_site(directory: Path, runs: Sequence[results.Run]) -> None:
    """The page is made from the saved file, so it holds nothing that the file may not."""
    results.save(directory / RESULTS, runs)
    from rnnbench.report.page import render  # matplotlib is slow to import, and only this needs it

    write_atomically(directory / PAGE, render(results.load(directory / RESULTS)))
