"""The HDF5 file of a model's weights. A group's path ends in a slash; the root's is empty."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from rnnops.arrays import Array
from rnnops.errors import Error, FormatError, import_extra
from rnnops.formats.keras.layers import Description
from rnnops.formats.reading import first_line


@contextmanager
def damage_named() -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # zip, JSON and HDF5 each have many ways to say so
        raise FormatError(f"it is a damaged Keras file ({first_line(error)})") from None


def groups_in(group: str, layers: Iterable[Description]) -> Iterator[str]:
    """The groups of a list of layers. They are named by class, not by layer."""
    seen: Counter[str] = Counter()
    for layer in layers:
        stem = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", layer["class_name"]).lower()
        yield f"{group}{stem}_{seen[stem]}/" if seen[stem] else f"{group}{stem}/"
        seen[stem] += 1


class Store:
    def __init__(self, file: Any, size: int) -> None:
        self._size = size
        self._members: dict[str, Any] = {}  # the visit follows no link to another place or file
        file.visititems(lambda path, member: self._members.update({f"{path}/": member}))
        self._layers = [path[:-5] for path in self._members if path.endswith("/vars/")]

    def has(self, path: str) -> bool:
        return path in self._members

    def group_named(self, name: str, inside: str) -> str | None:
        """That of the one layer of this name. Early versions of Keras 3 store no names."""
        found = [
            group
            for group in self._layers
            if group.startswith(inside)
            and group != inside
            and self._members[f"{group}vars/"].attrs.get("name") == name
        ]
        return found[0] if len(found) == 1 else None

    def cells(self) -> list[str]:
        """The outermost groups that are named as a cell, or hold a cell's weights."""
        found: list[str] = []
        of_torch = {path.rpartition("vars/")[0] for path in self._members if "weight_hh" in path}
        for group in self._layers:
            is_named = re.search(r"(?:^|[/_])cell(?:_[0-9]+)?/$", group)
            is_cell = is_named or group in of_torch or self._is_gated(group)
            if is_cell and not group.startswith(tuple(found)):
                found.append(group)
        return found

    def attributes(self, group: str) -> Any:
        return self._member(group).attrs

    def arrays(self, group: str) -> list[Array]:
        count = len(self._member(f"{group}vars/"))
        return self.datasets([f"{group}vars/{index}/" for index in range(count)])

    def datasets(self, paths: Iterable[str]) -> list[Array]:
        datasets = list(map(self._member, paths))
        if any(each.external or each.is_virtual for each in datasets):
            raise FormatError("its weights are kept outside the file")
        if sum(each.nbytes for each in datasets) > self._size:
            raise FormatError("its weights claim more bytes than the file has")
        return [_values(each) for each in datasets]

    def _is_gated(self, group: str) -> bool:
        members = [self._members.get(f"{group}vars/{index}/") for index in (0, 1)]
        match [getattr(each, "shape", ()) for each in members]:
            case [(_, columns), (hidden, same)]:
                return bool(columns == same and columns in (3 * hidden, 4 * hidden))
        return False

    def _member(self, path: str) -> Any:
        if path not in self._members:
            raise FormatError(f"the file does not hold its weights ({path[:-1]})")
        return self._members[path]


def _values(dataset: Any) -> Array:
    array: Array = dataset[...]
    if dataset.attrs.get("dtype") == "bfloat16":  # HDF5 has no such type, so it is stored as bytes
        array = array.view(import_extra("ml_dtypes", "keras").bfloat16)
    return array
