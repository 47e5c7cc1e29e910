"""A model whose tensors lie in several files, which an index may list."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rnnops.errors import FormatError
from rnnops.formats.reading import first_line

LARGEST_INDEX = 2**28  # bytes
# As in model-00001-of-00004.safetensors. A name such as fold-1-of-5.pt is a whole model's.
_NUMBERED = re.compile(
    r"(?P<stem>.*model|.*(?=-[0-9]{4}))"
    r"-(?P<number>[0-9]{1,6})-of-(?P<count>[0-9]{1,6})(?P<end>\..*)"
)


@dataclass(frozen=True)
class Shards:
    """The files of one model, and what its index says, if it has one."""

    paths: list[Path]
    places: dict[str, str] = field(default_factory=dict)  # each tensor's file
    metadata: dict[str, object] = field(default_factory=dict)


def read_index(path: Path) -> Shards:
    if path.stat().st_size > LARGEST_INDEX:
        raise FormatError(f"it has over {LARGEST_INDEX:,} bytes; expected the index of a model")
    try:
        index = json.loads(path.read_bytes(), object_pairs_hook=_without_conflicts)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is not valid JSON ({first_line(error)})") from None
    places = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(places, dict) or not places:
        raise FormatError("it is JSON with no weight_map; expected a model or its index")
    for name, file in places.items():
        if not isinstance(file, str) or not file.isprintable() or Path(file).parts != (file,):
            raise FormatError(f"it puts {name} in {file!r}; expected the name of a file beside it")
    paths = [path.parent / file for file in dict.fromkeys(places.values())]
    metadata = index.get("metadata")
    return Shards(paths, places, metadata if isinstance(metadata, dict) else {})


def _without_conflicts(pairs: list[tuple[str, object]]) -> dict[str, object]:
    members = dict(pairs)
    for key, value in pairs:
        if value is not members[key] and value != members[key]:
            raise ValueError(f"{key!r} has two values")
    return members


def shards_with(path: Path) -> Shards:
    """The model of which this file is a part, or the whole."""
    for index in sorted(path.parent.glob("*.index*.json")):
        with suppress(FormatError, OSError):  # it may be another model's
            if path in (shards := read_index(index)).paths:
                return shards
    if not (own := _NUMBERED.fullmatch(path.name)):
        return Shards([path])

    def shard(number: int) -> Path:
        name = f"{own['stem']}-{number:0{len(own['number'])}}-of-{own['count']}{own['end']}"
        return path.with_name(name)

    # Most writers count from 1. Those that count from 0 stop at the count, or just before it.
    count = int(own["count"])
    first = 0 if shard(0).exists() else 1
    last = count if first or shard(count).exists() else count - 1
    return Shards(list(dict.fromkeys([*map(shard, range(first, last + 1)), path])))
