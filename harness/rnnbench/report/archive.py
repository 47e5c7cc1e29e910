"""Results files, however many, read into what a site needs of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rnnbench import results
from rnnbench.report.chapter import Chapter, chapters, needed
from rnnbench.report.history import Digest, by_machine, digest
from rnnbench.report.many_files import map_files, total_bytes
from rnnbench.results.file import ForeignFileError
from rnnops import InputError

RESULTS, OLDER_RUNS = "results.json", "older-runs"  # a site's file, and the folder beside it
MOST_BYTES_MERGED = 50_000_000  # of input; past this, the file has only what the pages rest on


@dataclass(frozen=True)
class Archive:
    chapters: list[Chapter]
    runs: tuple[results.Run, ...]  # those that go into one file
    older: dict[str, Path]  # the others, by id: the file with the fullest copy
    sources: dict[str, set[Path]]  # the files that hold each run, by its id
    named: set[Path]  # the files and directories that were asked for
    foreign: list[Path]  # JSON files in a directory that are not results


def of_runs(runs: Sequence[results.Run]) -> list[Chapter]:
    by_id = {run.id: run for run in runs}
    return chapters(by_machine(map(digest, runs)), by_id)


def read(paths: Sequence[Path]) -> Archive:
    named = {path.resolve() for path in paths}
    files = list({file.resolve(): file for path in paths for file in _files(path)}.values())
    size = total_bytes(files)
    sources: dict[str, set[Path]] = {}
    fullest: dict[str, tuple[Digest, Path]] = {}
    foreign = []
    for file, found in zip(files, map_files(_digests, files), strict=True):
        if isinstance(found, ForeignFileError):
            if file.resolve() in named:
                raise found
            foreign.append(file)
            continue
        for each in found:
            sources.setdefault(each.id, set()).add(file.resolve())
            if each.id not in fullest or each.progress > fullest[each.id][0].progress:
                fullest[each.id] = each, file
    if not fullest:
        raise InputError(f"there is no results file in {', '.join(map(str, paths))}")
    machines = by_machine(each for each, _ in fullest.values())
    kept = (
        set(fullest) if size <= MOST_BYTES_MERGED else set().union(*map(needed, machines.values()))
    )
    holders = sorted({fullest[each][1] for each in kept})
    runs = results.merge(run for file in holders for run in results.load(file) if run.id in kept)
    by_id = {run.id: run for run in runs}
    older = {each: file.resolve() for each, (_, file) in fullest.items() if each not in kept}
    return Archive(chapters(machines, by_id), runs, older, sources, named, foreign)


def older_runs(site: Path) -> list[Path]:
    return sorted((site / OLDER_RUNS).glob("[0-9a-f]" * 32 + ".json"))


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        yield from older_runs(path.parent) if path.name == RESULTS else ()
        return
    for file in sorted(path.rglob("*.json")):
        if file.is_file() and not any(part[0] == "." for part in file.relative_to(path).parts):
            yield file


def _digests(file: Path) -> list[Digest] | ForeignFileError:
    try:
        return [digest(run) for run in results.load(file)]
    except ForeignFileError as error:
        return error
