"""Watching which files each side really uses, and refusing one that leaves its own copy."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice, product
from pathlib import Path

from rnnbench.gate.opens import opens_of
from rnnbench.gate.redirection import mention_of
from rnnbench.gate.sides import Side
from rnnops import BuildError
from rnnops.cache import cache_directory

_MOST_WATCHED = 4096  # of the working tree's files; a user may have as few as 8192 watches
_LOADED = re.compile(rb"calling init: (.+)")  # as glibc's LD_DEBUG puts it
_BYTECODE = re.compile(r"__pycache__/([^/.]+)\.[^/]*pyc$")
_CODE = re.compile(r"\.(py|so(\.\d+)*)$")
_TO_COMPILE = re.compile(r"\.([ch](c|h|pp|xx)?|cuh?|inc|pyx|px[di]|rs|s|asm|f90|zig)$", re.I)
_GIT = ".git/config"  # every git command opens it


@dataclass
class Usage:
    """What one side's processes have used, in its build or in running its implementations."""

    own: set[str] = field(default_factory=set)  # of its copy, from the root
    logged: set[Path] = field(default_factory=set)  # anywhere, by Python or the dynamic loader
    ran_git: bool = False  # which can read any committed file without opening it


@contextmanager
def watching(usages: dict[Side, Usage], suspects: Collection[Path]) -> Iterator[None]:
    """Add to each side's usage. BuildError if one has used the working tree meanwhile.

    Python and the dynamic loader log what they open, so that is put down to a side with certainty.
    `suspects` are the files of the working tree that a side's copy lacks or has otherwise. If one
    is opened, that may be an editor's doing, and counts only if the side's files name the place.
    """
    before = {side: {*side.files()} for side in usages}
    files = [side.tree / name for side in usages for name in (*before[side], _GIT)]
    with (
        opens_of(file for file in files if not file.is_symlink()) as own,
        opens_of(islice(suspects, _MOST_WATCHED)) as theirs,
    ):
        yield
    opened = own.seen | own.unknown
    for side, usage in usages.items():
        logged = _logged(side)
        come_or_gone = before[side] ^ {*side.files()}
        names = {name for name in before[side] if side.tree / name in opened}
        usage.own |= {_BYTECODE.sub(r"\1.py", name) for name in (*names, *come_or_gone)}
        usage.logged |= logged
        usage.ran_git |= side.tree / _GIT in opened
        for path in sorted(logged):
            if name := side.layout.name_of(str(path)):
                raise _took(side, name)
        for path in sorted(theirs.seen):
            if culprit := _file_that_names(path, side, usage):
                raise _took(side, str(path.relative_to(side.layout.root)), f": {culprit} names it")


def require_own_code(side: Side, usage: Usage, impl: str) -> None:
    """An installed copy must not stand in for a side, or the gate would compare it with itself."""
    if not usage.logged:
        raise BuildError(f"{side.name} cannot be watched: its own sitecustomize hides the gate's")
    own = (path for path in usage.logged if path.is_relative_to(side.tree))
    if not any(_CODE.search(path.name) or path.suffix == ".pyc" for path in own):
        raise BuildError(
            f"{side.name} does not hold {impl}: it was loaded from outside the repository. "
            "Its module must be in the working directory or in src/, once built"
        )


def require_no_installed_copy(usages: Mapping[Side, Usage], changed: Sequence[str]) -> None:
    """Both sides may take a part of the kernel from where it was once installed."""
    used = set.union(*(each.own for each in usages.values()))
    unused = [name for name in changed if name not in used and _CODE.search(name)]
    for side, usage in usages.items():
        ours = [str(side.tree.parent), *side.layout.packages]
        paths = {Path(_BYTECODE.sub(r"\1.py", str(each))) for each in usage.logged}
        for path, name in product(sorted(paths), unused):
            if name.rpartition("/")[2] != path.name or any(map(path.is_relative_to, ours)):
                continue
            if (text := _content(path)) and text in (_content(each.tree / name) for each in usages):
                raise BuildError(
                    f"{side.name} runs {path}, an installed copy of {name}, and not its own. "
                    "Uninstall it, or let the build put it in src/"
                )


def require_built_apart(usages: Sequence[Usage], since: float, until: float) -> None:
    """Code that the builds wrote to one place is one side's, whichever finished last."""
    for path in sorted(set.intersection(*(each.logged for each in usages))):
        is_code = _CODE.search(path.name) and not path.is_relative_to(cache_directory().resolve())
        if is_code and path.exists() and since < path.stat().st_ctime <= until:
            raise BuildError(
                f"both sides run {path}, which was written during the builds. "
                "A build must write only within its own directory"
            )


def require_compiled_apart(
    runs: Mapping[Side, Usage], changed: Sequence[str], since: float
) -> None:
    """A kernel that compiles itself when it is loaded may keep one library for both sides.

    Sharing is sound in a cache that names files by content, but there a change gives another file.
    """
    before, after = (made_outside(side, usage, since) for side, usage in runs.items())
    used = set.union(*(each.own for each in runs.values()))
    sources = [name for name in changed if name in used and _TO_COMPILE.search(name)]
    if sources and before and before <= after:
        raise BuildError(
            f"both sides run {min(before)}, which was written during the run, though {sources[0]} "
            "differs. A kernel that compiles itself must write within its own directory"
        )


def made_outside(side: Side, usage: Usage, since: float) -> set[Path]:
    """The code that a side ran, and that was written since then, outside its copy and our cache."""
    known = (side.tree, cache_directory().resolve())
    outside = (path for path in usage.logged if not any(map(path.is_relative_to, known)))
    code = (path for path in outside if _CODE.search(path.name) or os.access(path, os.X_OK))
    return {path for path in code if path.exists() and path.stat().st_ctime > since}


def _content(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""


def _logged(side: Side) -> set[Path]:
    """The files that have been logged since the last time."""
    names: set[bytes] = set()
    for log in side.logs.iterdir():
        text = log.read_bytes()
        names.update(text.split(b"\0") if log.name == "files" else _LOADED.findall(text))
        log.unlink()
    paths = (os.path.join(side.project, os.fsdecode(name)) for name in names)  # noqa: PTH118
    return {Path(path).resolve() for path in filter(os.path.isfile, paths)}


def _file_that_names(path: Path, side: Side, usage: Usage) -> str | None:
    mention = mention_of(side.layout.root)
    for name in sorted(usage.own):
        if (side.tree / name).is_file():
            text = os.fsdecode((side.tree / name).read_bytes())
            if side.layout.root in text and any(map(path.is_relative_to, mention.findall(text))):
                return name
    return None


def _took(side: Side, name: str, how: str = "") -> BuildError:
    return BuildError(
        f"{side.name} took {name} from the working tree, not from its own copy{how}. "
        "Use a path from the kernel's own file, and let the build make what git ignores"
    )
