"""Dataclasses to plain JSON values and back, checked against their type hints."""

import dataclasses
from enum import Enum
from typing import Any

from rnnops import UnavailableError


def encode(value: Any) -> Any:
    """An optional field that is empty is left out."""
    if dataclasses.is_dataclass(value):
        held = ((field, getattr(value, field.name)) for field in dataclasses.fields(value))
        return {field.name: encode(item) for field, item in held if _worth_writing(field, item)}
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


def _worth_writing(field: dataclasses.Field[Any], value: Any) -> bool:
    required = field.default is field.default_factory is dataclasses.MISSING
    return bool(value) or required or value not in (field.default, {})
