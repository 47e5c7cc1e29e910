"""Pickles, read as plain data. Nothing that one names is imported, built or called."""

import io
import pickle
import pickletools
from collections.abc import Callable, Iterable
from typing import IO, Any, ClassVar

# These give a class, which the pickle may go on to make an object of.
_MAKE_CLASSES = ("getattr", "_create_type", "_load_type")


class Pickled:
    """A record of how the pickle would make one object. Each name in it gets a subclass."""

    name: ClassVar[str] = ""  # of the class or function, with its module
    arguments: tuple[Any, ...]
    state: Any
    members: dict[Any, Any]  # if it is a kind of dict
    entries: list[Any]  # if it is a kind of list

    def __new__(cls, *arguments: Any, **_: Any) -> Any:
        if cls.name.rpartition(".")[2] in _MAKE_CLASSES:
            return _named("")
        self = super().__new__(cls)
        self.arguments, self.state, self.members, self.entries = arguments, None, {}, []
        return self

    def __call__(self, *arguments: Any) -> Any:
        return Pickled(self, *arguments)

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.members[key] = value

    def extend(self, entries: Iterable[Any]) -> None:
        self.entries += entries


def _named(name: str) -> type[Pickled]:
    return type("Pickled", (Pickled,), {"name": name})


def read_pickle(file: IO[bytes], persistent: Callable[[Any], Any] = Pickled) -> Any:
    """The next pickle in the file. `persistent` is given each reference to data outside it."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return _named(f"{module}.{name}")

        def persistent_load(self, reference: Any) -> Any:
            return persistent(reference)

    start = file.tell()
    for count, (operation, argument, _) in enumerate(pickletools.genops(file)):
        # The first would get past find_class. For the second, the unpickler takes memory at once.
        if operation.name.startswith("EXT"):
            raise ValueError("it names an object by a registered number")
        if operation.name.endswith("PUT") and int(argument or 0) > count:
            raise ValueError("it numbers more objects than it has")
    size = file.tell() - start
    file.seek(start)
    return Unpickler(io.BytesIO(file.read(size)), encoding="latin-1").load()
