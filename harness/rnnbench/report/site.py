"""The directory that `run` and `report` leave. Whatever else is in it is left alone."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rnnbench import results
from rnnbench.files import require_writable, write_atomically
from rnnbench.report import tables
from rnnbench.report.archive import OLDER_RUNS, RESULTS, Archive, of_runs, older_runs
from rnnbench.report.chapter import Chapter
from rnnbench.report.many_files import map_files
from rnnbench.results.file import ForeignFileError, anonymous, holds_copies, read_plain
from rnnbench.wording import plural
from rnnops import InputError

PAGE = "index.html"


def require_site(directory: Path) -> None:
    _require_own(directory / name for name in (PAGE, RESULTS, *tables.NAMES))


def write_pages(directory: Path, runs: Sequence[results.Run]) -> None:
    """All but the results file. The pages hold nothing that it may not."""
    _publish(directory, _render(directory, of_runs(anonymous(runs)), complete=True))


def write_history(directory: Path, archive: Archive, with_older: bool) -> None:
    """Without `with_older`, the caller answers for the runs that the results file cannot hold."""
    target = directory / RESULTS
    own = {path.resolve() for path in (target, *older_runs(directory))}
    only_here = [each for each, files in archive.sources.items() if files <= own]
    _require_nothing_lost(target, archive, len(only_here))
    _require_own(directory / each.page for each in archive.chapters)
    kept = _keep_older(directory / OLDER_RUNS, archive.older if with_older else {})
    results.save(target, archive.runs, copies=not only_here)
    for stale in set(older_runs(directory)) - kept:
        stale.unlink()
    _publish(directory, _render(directory, archive.chapters, complete=not archive.older))


def _require_nothing_lost(target: Path, archive: Archive, only_here: int) -> None:
    """Nor brought back: a search that happens on the site would find what was withdrawn."""
    try:
        copies = holds_copies(target) and target.with_name(PAGE).exists()
    except InputError:
        return  # there is none, or it is damaged
    asked_for = archive.named & {target.resolve(), target.parent.resolve()}
    if copies and only_here and not asked_for:
        raise InputError(
            f"{target} holds {plural(only_here, 'run')} that no other input has any more; name "
            "it as an input to keep that, or delete the report to withdraw it"
        )
    if not copies and any(run.id not in archive.sources for run in results.load(target)):
        raise InputError(
            f"{target} may be the only copy of its runs, and would be lost; "
            "name it as an input too, delete it, or choose another --out"
        )


def _keep_older(folder: Path, sources: Mapping[str, Path]) -> set[Path]:
    """Gives each run a file of its own, and returns them all. `sources` is by the run's id."""
    paths = {
        run_id: folder / f"{hashlib.sha256(run_id.encode(errors='replace')).hexdigest()[:32]}.json"
        for run_id in sources
    }
    by_source: dict[Path, dict[str, Path]] = defaultdict(dict)
    for run_id, source in sources.items():
        if source != paths[run_id].resolve():
            by_source[source][run_id] = paths[run_id]
    map_files(_copy_runs, [*by_source], [*by_source.values()])
    return set(paths.values())


def _copy_runs(source: Path, targets: Mapping[str, Path]) -> None:
    for run in results.merge(run for run in results.load(source) if run.id in targets):
        results.save(targets[run.id], [run])


def _render(directory: Path, chapters: Sequence[Chapter], complete: bool) -> dict[str, str]:
    """After the results file is written, since the pages give its size."""
    from rnnbench.report.page import render  # matplotlib is slow to import, and only this needs it

    sheets = tables.tables(chapters)
    sizes = {name: len(text.encode()) for name, text in sheets.items()}
    if (directory / RESULTS).is_file():
        sizes[RESULTS] = (directory / RESULTS).stat().st_size
    return sheets | render(chapters, sizes, complete)


def _publish(directory: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        try:
            write_atomically(directory / name, text)
        except OSError as error:
            raise OSError(f"{error}; the report in {directory} is not up to date") from error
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
