"""Dataclasses to plain JSON values and back, checked against their type hints."""

import dataclasses
import math
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

_hints = cache(get_type_hints)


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
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is UnionType:
        (other,) = set(arguments) - {NoneType}
        return None if value is None else decode(other, value, place)
    if origin is tuple:
        items = enumerate(_checked(value, place, list))
        return tuple(decode(arguments[0], item, f"{place}[{index}]") for index, item in items)
    if origin is dict:
        pairs = _checked(value, place, dict).items()
        return {key: decode(arguments[1], item, f"{place}.{key}") for key, item in pairs}
    if dataclasses.is_dataclass(kind):
        return _decode_record(kind, _checked(value, place, dict), place)
    if issubclass(kind, Enum):
        return _construct(kind, place, value)
    return _checked(value, place, float, int) if kind is float else _checked(value, place, kind)


def _worth_writing(field: dataclasses.Field[Any], value: Any) -> bool:
    return bool(value) or _is_required(field) or value not in (field.default, {})


def _is_required(field: dataclasses.Field[Any]) -> bool:
    return field.default is field.default_factory is dataclasses.MISSING


def _decode_record(kind: Any, plain: dict[str, Any], place: str) -> Any:
    values = {}
    for field in dataclasses.fields(kind):
        name = field.name
        if name in plain:
            values[name] = decode(_hints(kind)[name], plain[name], f"{place}.{name}")
        elif _is_required(field):
            raise ValueError(f"{place} lacks {name}")
    return _construct(kind, place, **values)


def _construct(kind: Any, place: str, /, *args: Any, **fields: Any) -> Any:
    try:
        return kind(*args, **fields)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None


def _checked(value: Any, place: str, *kinds: type) -> Any:
    if type(value) not in kinds or (type(value) is float and not math.isfinite(value)):
        raise ValueError(f"{place} is {value!r:.40}; expected a {kinds[0].__name__}")
    return value
