"""The directory that `run` and `report` leave. Whatever else is in it is left alone."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rnnbench import results
from rnnbench.files import require_writable, write_atomically
from rnnbench.report import tables
from rnnbench.report.archive import Archive, of_runs
from rnnbench.report.chapter import Chapter
from rnnbench.results.file import ForeignFileError, anonymous, read_plain
from rnnops import InputError

PAGE, RESULTS = "index.html", "results.json"


def require_site(directory: Path) -> None:
    _require_own(directory / name for name in (PAGE, RESULTS, *tables.NAMES))


def write_pages(directory: Path, runs: Sequence[results.Run]) -> None:
    """All but the results file. The pages hold nothing that it may not."""
    _publish(directory, _render(of_runs(anonymous(runs)), complete=True))


def write_history(directory: Path, archive: Archive) -> None:
    target = directory / RESULTS
    dropped = archive.sources.keys() - {run.id for run in archive.runs}
    if any(archive.sources[each] == {target.resolve()} for each in dropped):
        raise InputError(
            f"{target} holds the only copy of old runs, which a history this large leaves out "
            "of it; move it, and name it as an input there"
        )
    merged = any(target.resolve() in files for files in archive.sources.values())
    if target.exists() and not merged and not (directory / PAGE).exists():
        raise InputError(
            f"{target} belongs to no report, and would be lost; "
            "name it as an input too, or choose another --out"
        )
    _require_own(directory / each.page for each in archive.chapters)
    files = _render(archive.chapters, complete=not dropped)
    results.save(target, archive.runs)
    _publish(directory, files)


def _render(chapters: Sequence[Chapter], complete: bool) -> dict[str, str]:
    from rnnbench.report.page import render  # matplotlib is slow to import, and only this needs it

    return tables.tables(chapters) | render(chapters, complete)


def _publish(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        write_atomically(directory / name, text)
    for path in directory.glob("machine-*.html"):
        if path.name not in files and path.is_file() and _is_own(path):
            path.unlink()


def _require_own(paths: Iterable[Path]) -> None:
    for path in paths:
        require_writable(path)
        if path.exists() and not _is_own(path):
            raise InputError(f"{path} is not rnnbench's; move it, or choose another --out")


def _is_own(path: Path) -> bool:
    """A page holds its own file name, so that a user's copy of one is the user's."""
    if path.name == RESULTS:
        try:
            read_plain(path)
        except InputError as error:  # a damaged file is fit to replace, if a report is beside it
            return not isinstance(error, ForeignFileError) and path.with_name(PAGE).exists()
        return True
    with path.open(errors="replace") as file:
        start = file.read(400)
    if path.suffix == ".csv":
        return start.startswith(tables.FIRST_COLUMNS)
    if path.name == PAGE:
        return "<title>rnnbench: " in start
    return f'<meta name="generator" content="rnnbench {path.name}">' in start
