"""The files of `--out`. Their names are common ones, so only the gate's own are replaced."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rnnbench import results
from rnnbench.files import OutputFiles, require_writable, write_atomically
from rnnbench.gate.junit import SUITES_NAME, junit_xml
from rnnbench.gate.summary import markdown
from rnnbench.results import Run
from rnnops import InputError

NAMES = ("summary.md", "junit.xml", "gate.json")
_SUMMARY = re.compile(rb"# .+\n\n## `.+` against [0-9a-f]{12}: exit code \d+\n")
_JUNIT = re.compile(rf'(<\?xml[^>]*>\s*)?<testsuites name="{SUITES_NAME}"'.encode())


def clear(directory: Path) -> list[Path]:
    """An earlier verdict must not pass for this run's. Returns the paths."""
    paths = [directory.resolve() / name for name in NAMES]
    for path in paths:
        require_writable(path)
    foreign = [path for path in paths if not _is_ours(path)]
    for path in paths:
        if path not in foreign:
            path.unlink(missing_ok=True)
    if foreign:
        raise InputError(_refusal(foreign[0]))
    return paths


def write(paths: Sequence[Path], runs: Sequence[Run], outputs: OutputFiles) -> None:
    writers: tuple[Callable[[Path], object], ...] = (
        lambda path: write_atomically(path, markdown(runs)),
        lambda path: write_atomically(path, junit_xml(runs)),
        lambda path: results.save(path, runs),
    )
    for path, writer in zip(paths, writers, strict=False):
        with outputs.attempt():
            if not _is_ours(path):  # it came while the gate ran
                raise FileExistsError(_refusal(path))
            writer(path)


def _is_ours(path: Path) -> bool:
    """Or holds nothing that could be lost."""
    if not path.exists() or not path.stat().st_size:
        return True
    if path.suffix != ".json":
        return bool((_SUMMARY if path.suffix == ".md" else _JUNIT).match(path.read_bytes()))
    try:
        return all(run.gate for run in results.load(path))
    except InputError:
        return False


def _refusal(path: Path) -> str:
    return f"{path} was not written by the gate, and would be lost. Move it, or change --out"
