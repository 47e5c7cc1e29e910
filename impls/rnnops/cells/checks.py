"""Checks on what a cell declares, before its `step` is run."""

import keyword
from dataclasses import fields
from typing import Any

from rnnops.errors import DeclarationError

# Of each of gates, states and vectors. A kernel keeps all of a unit's values in registers.
MOST_NAMES = 8
MOST_OPERATIONS = 500

_RESERVED = ("step", "traits", "activations", "activation_options")


def check_options(cell: Any) -> None:
    """Compiled kernels are looked up by the cell, so equal cells must have equal equations."""
    if not cell.__dataclass_params__.eq:
        raise DeclarationError("it is a dataclass with eq=False; cells compare by their options")
    for field in fields(cell):
        value = getattr(cell, field.name)
        if field.name in _RESERVED:
            raise DeclarationError(f"it has an option named {field.name}, which Cell uses itself")
        if not field.compare:
            raise DeclarationError(f"its option {field.name} has compare=False; expected True")
        if not _is_constant(value):
            raise DeclarationError(
                f"its option {field.name} holds a {type(value).__name__}, which can change; "
                "expected a number, a string, None, a function or a tuple of such"
            )


def _is_constant(value: Any) -> bool:
    if isinstance(value, tuple | frozenset):
        return all(map(_is_constant, value))
    try:
        hash(value)
    except TypeError:
        return False
    # An object that is compared by identity hashes the same after it was changed.
    hashing: object = type(value).__hash__
    return value is None or callable(value) or hashing is not object.__hash__


def check_names(cell: Any) -> None:
    if not isinstance(cell.name, str) or not cell.name:
        raise DeclarationError(f"name is {cell.name!r}; expected a string")
    if not isinstance(cell.recurrent, bool):
        raise DeclarationError(f"recurrent is {cell.recurrent!r}; expected True or False")
    for kind, least in (("gates", 1), ("states", 0), ("vectors", 0)):
        names = getattr(cell, kind)
        if not isinstance(names, tuple | list) or not all(map(_is_name, names)):
            raise DeclarationError(
                f'{kind} is {names!r}; expected a tuple of names, such as ("c",) or ("f", "g")'
            )
        if not least <= len(names) <= MOST_NAMES:
            raise DeclarationError(f"it has {len(names)} {kind}; expected {least} to {MOST_NAMES}")
        if len(set(names)) < len(names):
            raise DeclarationError(f"{kind} is {names!r}; expected each name once")
    if "h" in cell.states:
        raise DeclarationError("states has 'h'; expected only those carried besides h")


def _is_name(name: object) -> bool:
    return (
        isinstance(name, str)
        and name.isidentifier()
        and not name.startswith("_")
        and not keyword.iskeyword(name)
    )
