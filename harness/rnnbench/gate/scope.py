"""What differs between the sides: the implementation, the suite that judges it, the workloads."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rnnbench.gate.sides import Side
from rnnbench.timing.workloads import SUITES, Workload, choose
from rnnops import InputError
from rnnops.registry import BUILT_IN

# Paths from the root of a repository. All but the prose are those of rnnbench's own.
LIBRARY = "impls/rnnops"
SUITE = ("harness/rnnbench/conformance", f"{LIBRARY}/reference")
_KNOWN_FAILURES = "ci/known-failures"
_WORKLOAD_TABLE = "harness/rnnbench/timing/workloads.py"
_PROSE = ("*.md", "*.rst", "docs", ".github")

# Head's settings govern the run, and through these a change could go easy on itself.
_STRICTNESS = (
    *("impl", "precision", "source", "max-size", "seed", "floor", "error-rate", "accept"),
    *("model", "steps", "batch", "threads", "known-failures"),
)


def changed_files(base: Side, head: Side) -> list[str]:
    """To be called before any build."""
    names = sorted({*_files(base.tree), *_files(head.tree)})
    return [name for name in names if _state(base.tree / name) != _state(head.tree / name)]


def touches(changed: Sequence[str], impl: str, sources: Sequence[str], head: Side) -> bool:
    """Whether the implementation may be made from any of these files. In doubt, it is."""
    if impl in BUILT_IN and not (head.project / LIBRARY).is_dir():
        raise InputError(
            f"impl is {impl!r}, whose source is not in this directory. Name your own kernel "
            "with --impl or in [tool.rnnbench], or run the gate in the root of rnnbench's clone"
        )
    settings = from_root(head, "pyproject.toml")  # it holds build commands and flags
    if sources:
        patterns, files = [from_root(head, each) for each in sources], _files(head.tree)
        for source, pattern in zip(sources, patterns, strict=True):
            if not matching(files, [pattern]):
                raise InputError(f"source is {source!r}, which matches no file that git keeps")
        return bool(matching(changed, [*patterns, settings]))
    if impl in BUILT_IN:
        library = from_root(head, LIBRARY)
        unused = [] if BUILT_IN[impl].startswith("rnnops.cuda") else [f"{library}/cuda"]
        return bool({*matching(changed, [library, settings])} - {*matching(changed, unused)})
    return len(matching(changed, _PROSE)) < len(changed)


def suite_changes(
    changed: Sequence[str], known_failures: Path | None, base: Side, head: Side
) -> list[str]:
    """The files and settings that differ, of those that say what passes."""
    known = [from_root(head, known_failures)] if known_failures else []
    keys = [key for key in _STRICTNESS if _values(base, key) != _values(head, key)]
    files = matching(changed, [*SUITE, _KNOWN_FAILURES, *known])
    return [*files, *(f"pyproject.toml: {key}" for key in keys)]


def from_root(side: Side, path: str | Path) -> str:
    """A path from the working directory, as one from the repository's root."""
    return os.path.relpath(side.project / os.path.relpath(path), side.tree)


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern is a file, a directory or a glob, whose `*` also matches slashes."""
    globs = [glob for each in patterns for glob in (each, "*" if each == "." else f"{each}/*")]
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]


def listed_by(base: Side, seed: int) -> list[str] | None:
    """The workloads that base's settings name; None if they name none that can be read."""
    suites, shapes = (_values(base, key) for key in ("suite", "shape"))
    try:
        return [each.token for each in choose(suites, shapes, seed=seed)] or None
    except InputError:
        return None


def missing_from_table(base: Side, workloads: Sequence[Workload]) -> set[str]:
    """The workloads of the built-in suites that base's own table did not have yet."""
    table = base.tree / _WORKLOAD_TABLE
    if not table.is_file():
        return set()
    text = table.read_text(encoding="utf-8")
    built_in = (each for each in workloads if each.suite in SUITES)
    return {each.token for each in built_in if f'"{each.token}"' not in text}


def _values(side: Side, key: str) -> list[str]:
    """One value means the same with or without brackets round it."""
    value = side.setting(key)
    return [
        str(each) for each in (value if isinstance(value, list) else [value]) if each is not None
    ]


def _files(tree: Path) -> list[str]:
    paths = (path for path in tree.rglob("*") if path.is_symlink() or path.is_file())
    return [str(path.relative_to(tree)) for path in paths]


def _state(path: Path) -> object:
    if path.is_symlink():
        return path.readlink()
    return (os.access(path, os.X_OK), path.read_bytes()) if path.is_file() else None
