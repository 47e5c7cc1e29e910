"""The recurrent layers of a model: those that were read, and those that could not be."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from rnnops.errors import FormatError
from rnnops.formats.reading import UnreadableLayerError, blaming, printable
from rnnops.rnn import RNN

_MOST_NAMED = 5  # in one message


@dataclass(frozen=True)
class Use:
    """What a file tells of how its model calls a layer. A size that it leaves open is 0."""

    steps: int = 0
    batch: int = 0
    is_int8: bool = False  # the model multiplies in int8; the RNN has the values it stands for
    node: int | None = None  # its number among the recurrent nodes of an ONNX model


class Layers(dict[str, RNN]):
    """RNNs by name. `unread` has each other recurrent layer's name, and why it was not read."""

    def __init__(self, source: str = "") -> None:
        super().__init__()
        self.source = source  # "ONNX", "PyTorch" or "Keras"
        self.unread: dict[str, str] = {}
        self.uses: dict[str, Use] = {}

    def __missing__(self, name: str) -> RNN:
        if name in self.unread:
            raise FormatError(self._refusal(name))
        raise KeyError(name)

    @contextmanager
    def reading(self, name: str) -> Iterator[None]:
        """A layer that is no RNN of the library is set aside. Damage is still an error."""
        with blaming(_place(name)):
            try:
                yield
            except UnreadableLayerError as error:
                self.unread[name] = printable(str(error))

    def require_some(self, none_found: str) -> "Layers":
        if not self:
            raise FormatError(self._refusals() or none_found)
        return self

    def warn_of_unread(self, place: str) -> None:
        """For a public function to call: the warning points at its caller."""
        if self.unread:
            count = f"{len(self.unread)} of its {len(self) + len(self.unread)} recurrent layers"
            warnings.warn(f"{place}: {count} cannot be read. {self._refusals()}", stacklevel=3)

    def _refusal(self, name: str) -> str:
        return f"{_place(name)}: {self.unread[name]}"

    def _refusals(self) -> str:
        names = list(self.unread)
        others = [f"and {len(names) - _MOST_NAMED} more"] if names[_MOST_NAMED:] else []
        return "; ".join([*map(self._refusal, names[:_MOST_NAMED]), *others])


def _place(name: str) -> str:
    return f"layer {name!r}" if name else "its layer"
