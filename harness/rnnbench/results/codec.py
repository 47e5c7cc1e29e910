"""Dataclasses to plain JSON values and back, checked against their type hints."""

import dataclasses
from enum import Enum
from functools import cache
from typing import Any

from rnnops import UnavailableError

SCALARS = frozenset({str, float, int, bool, type(None)})  # nearly every value of a run


def encode(value: Any) -> Any:
    """An optional field that is empty is left out."""
    kind: Any = type(value)
    if kind in SCALARS:
        return value
    if dataclasses.is_dataclass(value):
        return {
            name: encode(item)
            for name, left_out in _left_out(kind).items()
            if (item := getattr(value, name)) or item not in left_out
        }
    if isinstance(value, tuple | list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    return value.value if isinstance(value, Enum) else value


def decode(kind: Any, value: Any, place: str) -> Any:
    """Unknown keys are passed over, as a later release may add some. Faults raise ValueError."""
    try:
        import msgspec  # only here, so that a machine which only measures can do without
    except ImportError:
        raise UnavailableError("reading results needs msgspec: pip install msgspec") from None
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        fault, _, path = str(error).partition(" - at `$")
        raise ValueError(f"{place}{path.removesuffix('`')}: {fault}") from None


@cache
def _left_out(kind: Any) -> dict[str, tuple[Any, ...]]:
    """For each field, the values that are not written if they are empty."""
    return {
        field.name: ()
        if field.default is field.default_factory is dataclasses.MISSING
        else (field.default, {})
        for field in dataclasses.fields(kind)
    }
