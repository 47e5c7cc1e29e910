"""What differs between the sides: the implementation, the suite that judges it, the workloads."""

import os
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from rnnbench.gate import imports
from rnnbench.gate.request import Request
from rnnbench.gate.sides import Side
from rnnbench.repository import Repository
from rnnbench.roster import DEFAULT
from rnnops import InputError
from rnnops.registry import BUILT_IN

# Paths from the root of rnnbench's own repository.
LIBRARY = "impls/rnnops"
_KNOWN_FAILURES = "ci/known-failures"


def changed_files(base: Side, head: Side) -> list[str]:
    """To be called before any build."""
    before, after = (Repository(side.tree, is_other=True).submodules() for side in (base, head))
    moved = {path for path, _ in before.items() ^ after.items()}
    unfetched = {path for path in moved if not (head.tree / path / ".git").exists()}
    return sorted({*differing({*base.files(), *head.files()}, base, head), *unfetched})


def differing(names: Iterable[str], base: Side, head: Side) -> list[str]:
    return [name for name in sorted(names) if _state(base, name) != _state(head, name)]


def impls_of(side: Side) -> list[str]:
    """Those that the side's own settings would have gated."""
    has_subject = bool(side.values("cell")) or (side.project / LIBRARY).is_dir()
    return side.values("impl") or [DEFAULT] * has_subject


def require_present(request: Request, head: Side) -> None:
    for impl in request.impls:
        if impl in BUILT_IN and not request.own_cells and not (head.project / LIBRARY).is_dir():
            raise InputError(
                f"impl is {impl!r}, whose source is not in this directory. Name your own kernel "
                "or cell, with --impl or --cell or in [tool.rnnbench], or run the gate in the root "
                "of rnnbench's clone"
            )
    for source in request.sources:
        if not matching(head.files(), [from_root(head, source)]):
            raise InputError(f"source is {source!r}, which matches no file that git keeps")


def changes_behind(module: str, changed: Sequence[str], base: Side, head: Side) -> list[str]:
    """In rnnbench's own repository, the changed files that this module rests on, on either side."""
    files = imports.files_behind(base.tree, module)
    if files:  # or base has no suite of its own
        files |= imports.files_behind(head.tree, module)
    return [name for name in changed if name in files]


def known_failure_changes(changed: Sequence[str], known: Path | None, head: Side) -> list[str]:
    return matching(changed, [_KNOWN_FAILURES, *([from_root(head, known)] if known else [])])


def from_root(side: Side, path: str | Path) -> str:
    """A path from the working directory, as one from the repository's root."""
    return os.path.relpath(side.project / os.path.relpath(path), side.tree)


def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern is a file, a directory or a glob, whose `*` also matches slashes."""
    globs = [glob for each in patterns for glob in (each, "*" if each == "." else f"{each}/*")]
    return [name for name in names if any(fnmatchcase(name, glob) for glob in globs)]


def _state(side: Side, name: str) -> object:
    """A build may record where it took place, which is no difference."""
    path = side.tree / name
    if path.is_symlink():
        return str(path.readlink()).replace(str(side.tree), "\0")
    if not path.is_file():
        return None
    return os.access(path, os.X_OK), path.read_bytes().split(bytes(side.tree))
