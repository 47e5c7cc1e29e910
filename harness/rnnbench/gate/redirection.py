"""Pointing what a side inherits, its environment and its links, away from the working tree."""

import json
import os
import re
import site
import sys
import tempfile
from pathlib import Path

import rnnbench
import rnnops
from rnnbench.gate.startup import sitecustomize
from rnnbench.gate.startup.sitecustomize import Layout
from rnnbench.repository import environment_elsewhere
from rnnops.cache import cache_directory

# These name nobody's code. Python's own path is moved by sitecustomize, with editable installs.
_LEFT_ALONE = ("HOME", "TMPDIR", "RNNOPS_CACHE", "XDG_CACHE_HOME", "PYTHONPATH")


def layouts(root: Path, base: Path, head: Path) -> tuple[Layout, Layout]:
    """The harness is the same for both sides, as is a library that the repository does not keep."""
    harness, library = (Path(each.__path__[0]).resolve() for each in (rnnbench, rnnops))
    is_kept = library.is_relative_to(root) and (head / library.relative_to(root)).is_dir()
    packages = [str(each) for each in ([harness] if is_kept else [harness, library])]
    places = (sys.prefix, sys.base_prefix, site.getusersitepackages(), tempfile.gettempdir())
    spellings = {
        spelling
        for each in (*map(Path, places), cache_directory())
        for spelling in (each.absolute(), each.resolve())
    }
    shared = [str(each) for each in spellings if each.is_relative_to(root) and each != root]
    layout = Layout(str(root), str(base), [*packages, *shared, str(head.parent)], packages)
    return layout, layout._replace(copy=str(head))


def environment_for(layout: Layout) -> dict[str, str]:
    environment = {
        name: value if name in _LEFT_ALONE else _moved_within(value, layout)
        for name, value in environment_elsewhere().items()
        if name != "PYTHONPYCACHEPREFIX"  # bytecode kept elsewhere would hide which files are read
    }
    paths = (str(Path(sitecustomize.__file__).parent), environment.get("PYTHONPATH"))
    return environment | {
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        "RNNOPS_CACHE": str(cache_directory()),
        sitecustomize.LAYOUT: json.dumps(layout),
    }


def mention_of(root: str) -> re.Pattern[str]:
    """A path in this directory, within other text such as a compiler's flags."""
    return re.compile(
        rf"""(?:(?<![\w.)}}/-])|(?<=-[IL])){re.escape(root)}(?:/[^\s:;,"'\0]*|(?![\w.-]))"""
    )


def redirect_link(link: Path, layout: Layout) -> None:
    """Let a link in a copy mean what it means in the working tree, but within the copy."""
    original = Path(layout.root) / link.relative_to(layout.copy)
    target = os.path.normpath(original.parent / link.readlink())
    own = Path(layout.moved(target))
    # Relative, so that it reads the same on both sides.
    text = Path(os.path.relpath(own, link.parent)) if own.is_relative_to(layout.copy) else own
    stays_inside = Path(os.path.normpath(link.parent / link.readlink())) == own
    if not stays_inside:
        link.unlink()
        link.symlink_to(text)


def _moved_within(value: str, layout: Layout) -> str:
    def moved(entry: str) -> str:
        if os.path.lexists(entry) and (own := layout.moved(entry)) != entry:
            return own  # it may hold spaces, or reach the working tree through a link
        return mention_of(layout.root).sub(lambda found: layout.moved(found[0]), entry)

    return os.pathsep.join(map(moved, value.split(os.pathsep)))
