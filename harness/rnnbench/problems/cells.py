"""The cells that tokens name: those of rnnops, and those that a user gives with `--cell`."""

import pkgutil
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import rnnops.cells
from rnnbench.problems.tokens import CELL_ALIASES
from rnnops import Cell, Error, InputError


@dataclass(frozen=True)
class NamedCell:
    cell: Cell
    word: str  # which starts its tokens
    spec: str = ""  # what `--cell` must say for those tokens to be understood, if anything can


CellLike: TypeAlias = "NamedCell | Cell | type[Cell] | str"


@cache
def shipped_cells() -> dict[str, NamedCell]:
    return {name: NamedCell(kind(), name) for name, kind in rnnops.cells.SHIPPED.items()}


def named_cells(cells: Iterable[CellLike]) -> list[NamedCell]:
    """Each is a cell, its class, or MODULE:NAME of either."""
    found: dict[str, NamedCell] = {}
    for each in map(_named, cells):
        if (earlier := found.setdefault(each.word, each)).cell != each.cell:
            both = " and ".join(one.spec or repr(one.cell) for one in (earlier, each))
            raise InputError(f"{both} are both called {each.word}; give one of them another name")
    return list(found.values())


def find_cell(word: str, given: Sequence[NamedCell] = ()) -> NamedCell:
    known = shipped_cells() | {each.word: each for each in given}
    if word not in known:
        raise InputError(
            f"the cell is {word!r}; expected one of {', '.join([*known, *CELL_ALIASES])}, "
            "or --cell MODULE:CLASS for a cell of your own"
        )
    return known[word]


def location_of(kind: type[Cell]) -> str:
    """MODULE:CLASS. The library's own go by their public names, which every release keeps."""
    is_public = getattr(rnnops, kind.__name__, None) is kind
    return f"rnnops:{kind.__name__}" if is_public else f"{kind.__module__}:{kind.__qualname__}"


def chosen_options(cell: Cell) -> dict[str, Any]:
    """Those that are not the class's defaults."""
    options = [(each, getattr(cell, each.name)) for each in fields(cell) if each.init]
    return {each.name: value for each, value in options if value != each.default}


def _named(given: CellLike) -> NamedCell:
    if isinstance(given, NamedCell):
        return given
    cell = _instance(_imported(given) if isinstance(given, str) else given, given)
    cell.traits  # noqa: B018 - a bad declaration is refused here, before any work
    for shipped in shipped_cells().values():
        if cell == shipped.cell:
            return shipped
    if not cell.traits.declared:
        raise InputError(f"cell is {cell!r}, which has no step; a token's words give its options")
    word = re.sub(r"[\W_]", "", cell.name.lower())
    if not word or word in shipped_cells() or word in CELL_ALIASES:
        word = f"my{word}"  # so that its results are never taken for those of ours
    if isinstance(given, str):
        return NamedCell(cell, word, given)
    return NamedCell(cell, word, "" if chosen_options(cell) else location_of(type(cell)))


def _imported(spec: str) -> object:
    module, _, name = spec.partition(":")
    if not name or not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise InputError(f"cell is {spec!r}; expected MODULE:CLASS, such as rnnops:SLSTMCell")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # last, as in a worker, so that it shadows nothing
    try:
        return pkgutil.resolve_name(spec)
    except Error:
        raise
    except Exception as error:  # a user's module may raise anything
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"cell is {spec!r}, which cannot be imported: {cause}") from error


def _instance(found: object, given: object) -> Cell:
    if isinstance(found, type) and issubclass(found, Cell):
        try:
            return found()
        except TypeError as error:
            raise InputError(
                f"cell is {given!r}, which needs options: {error}. Give them defaults, or make "
                "a cell with them and name that, as MODULE:OBJECT"
            ) from error
    if not isinstance(found, Cell):
        raise InputError(f"cell is {given!r}; expected a subclass of rnnops.Cell, or such a cell")
    return found
