"""Python runs this first in every process of a side, to keep that side to its own copy.

It sends imports that would come from the working tree to the copy, and logs the files that are
opened. A build may use another Python than ours, so this needs only the standard library.
"""

# pathlib would slow every import of every worker.
# ruff: noqa: PTH109, PTH110, PTH112, PTH114, PTH117, PTH118, PTH120, PTH123

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any, NamedTuple

LAYOUT, LOG = "RNNBENCH_SIDE", "RNNBENCH_SIDE_LOG"  # names of environment variables
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Layout(NamedTuple):
    root: str  # the working tree
    copy: str
    shared: Sequence[str]  # what both sides may use, though it lies in the working tree
    packages: Sequence[str]  # those of them that sys.path must still lead to

    def name_of(self, path: str) -> str | None:
        """Its path from the root, if this file or directory is the working tree's own."""
        for spelling in (os.path.normpath(path), _real(path)):
            if _is_under(spelling, self.root) and not self._is_shared(spelling):
                return os.path.relpath(spelling, self.root)
        return None

    def moved(self, path: str) -> str:
        """What stands for an absolute path on this side."""
        name = self.name_of(path) if os.path.isabs(path) else None
        return path if name is None else os.path.normpath(os.path.join(self.copy, name))

    def _is_shared(self, path: str) -> bool:
        if any(_is_under(path, each) for each in self.shared):
            return True
        return _is_in_environment(path if os.path.isdir(path) else os.path.dirname(path), self.root)


class _OwnCopyFinder:
    """An editable install may name the working tree in a finder, and not on sys.path."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._elsewhere: set[str] = set()  # packages that are nobody's copy, such as numpy

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] in self._elsewhere:
            return None
        hidden = None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if not spec.origin:
                return spec
            if (own := self._layout.moved(spec.origin)) == spec.origin:
                if not _is_under(own, self._layout.copy):
                    self._elsewhere.add(name)
                return spec
            if os.path.exists(own):
                return spec_from_file_location(name, own)
            hidden = spec
        if hidden:
            raise ModuleNotFoundError(f"only the working tree has the module {name!r}", name=name)
        return None


def _is_under(path: str, directory: str) -> bool:
    return f"{path}/".startswith(directory.rstrip("/") + "/")


@lru_cache(maxsize=None)  # noqa: UP033 - as Python 3.8 spells it
def _is_in_environment(directory: str, root: str) -> bool:
    if len(directory) <= len(root):
        return False
    marked = any(os.path.exists(os.path.join(directory, mark)) for mark in _ENVIRONMENT_MARKS)
    return marked or _is_in_environment(os.path.dirname(directory), root)


_real_directory = lru_cache(maxsize=None)(os.path.realpath)


def _real(path: str) -> str:
    directory, name = os.path.split(path)
    if os.path.islink(path) or name in ("", ".", ".."):
        return os.path.realpath(path)
    return os.path.join(_real_directory(directory), name)


def _log_files(log: str) -> None:
    """At once, since a worker is killed and a kernel may crash."""
    seen = {log}

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            paths = arguments[:1]
        elif event in ("subprocess.Popen", "os.exec", "os.posix_spawn"):
            paths = (arguments[0], *arguments[1])
        else:
            return
        for path in paths:
            if isinstance(path, (str, bytes, os.PathLike)):
                name = os.path.join(os.getcwd(), os.fsdecode(path))
                if name not in seen:
                    seen.add(name)
                    append(name)

    def append(name: str) -> None:
        try:
            with open(log, "ab") as file:
                file.write(os.fsencode(name) + b"\0")
        except OSError as error:  # raised from a kernel's `open`, it would look like a wrong result
            print(f"the gate cannot write {log}: {error.strerror}", file=sys.stderr, flush=True)
            os._exit(1)

    append(sys.executable)
    sys.addaudithook(note)


def _start(layout: Layout) -> None:
    kept = {os.path.dirname(each) for each in layout.packages}
    sys.path[:] = [each if _real(each) in kept else layout.moved(each) for each in sys.path]
    sys.meta_path.insert(0, _OwnCopyFinder(layout))
    if LOG in os.environ:
        _log_files(os.environ[LOG])
    others = [each for each in sys.path if each != os.path.dirname(__file__)]
    if (hidden := PathFinder.find_spec(__name__, others)) and hidden.loader:
        hidden.loader.exec_module(module_from_spec(hidden))


if __name__ == "sitecustomize":
    _start(Layout(*json.loads(os.environ[LAYOUT])))
