"""PyTorch's tensors by dotted name, out of whatever containers hold them."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError
from rnnops.formats.reading import UnreadableLayerError, float_copy
from rnnops.formats.torch import tensor_copy

PARAMETER = re.compile(
    r"(weight_ih|weight_hh|bias_ih|bias_hh|weight_hr)(?:_l([0-9]{1,6})(_reverse)?)?"
    r"(?P<altered>_orig|_raw|_g|_v|\.original[0-9]?)?$"
)
# What `quantize_dynamic` leaves of a layer's parameters, and of a cell's.
PACKED = re.compile(r"_all_weight_values\.([0-9]{1,6})\.param$|_packed_weight_(ih|hh)$")
RECURRENT_MARK = re.compile(r"rnnops_cell_(\w+)$")  # of an rnnops.torch.Recurrent
# What other cells call the matrix that multiplies the state. `hgates` is static quantisation's.
OTHER_CELL = re.compile(
    r"(?<![^._/])(?:(?:weight_hh|w_?hh|(?P<ordinary>h2h)|recurrent_kernel|recurrent_weights?)"
    r"(?:_l?[0-9]+)?(?:[._]weight)?|hgates\.(?:weight|scale))$",
    re.IGNORECASE,
)
LONGEST_NAME = 20_000

# What stands for a value in the walk: a container to look into, a `Tensor`, or the value itself.
Opener: TypeAlias = Callable[[Any], Any]


@dataclass(frozen=True)
class Tensor:
    """`read` is called only for a recurrent layer's tensors."""

    shape: tuple[int, ...] | None  # None if it is not known before it is read
    read: Callable[[], Array]
    is_int8: bool = False  # in the model, that is: `read` gives the values that it stands for
    nonlinearity: str | None = None  # of its layer, if that is a plain RNN and the file tells

    @classmethod
    def refused(cls, why: str) -> "Tensor":
        def refuse() -> NoReturn:
            raise UnreadableLayerError(why)

        return cls(None, refuse)


Tensors: TypeAlias = dict[str, Tensor]


class Attributes(dict[Any, Any]):
    """Those of an object. Its tensors count only if a recurrent layer's are among them."""


def leaves_of(state: Any, opened: Opener) -> dict[str, Any]:
    """All that is in the nested containers, except in objects that hold no recurrent layer."""
    found = list(_walk(state, opened))
    wanted = {None} | {owner for name, value, owner in found if _is_of_a_layer(name, value)}
    return {name: value for name, value, owner in found if owner in wanted}


def tensors_among(leaves: Mapping[str, Any]) -> Tensors:
    in_lists = any(isinstance(each, list | tuple) for each in leaves.values())  # as JSON has them
    starts = {_start(name) for name, each in leaves.items() if _is_array(each)}

    def is_tensor(name: str, value: Any) -> bool:
        if PARAMETER.search(name):  # a setting may have such a name, but not beside real weights
            return value is not None and _start(name) in starts
        if isinstance(value, float | np.generic):
            return in_lists and name[-1:].isdigit()
        return hasattr(value, "shape")

    return {name: as_tensor(name, each) for name, each in leaves.items() if is_tensor(name, each)}


def as_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if getattr(value, "is_quantized", False):
        return Tensor(value.shape, lambda: tensor_copy(name, value.dequantize()), is_int8=True)
    copy = tensor_copy if hasattr(value, "detach") else float_copy
    return Tensor(getattr(value, "shape", None), partial(copy, name, value))


def _walk(state: Any, opened: Opener) -> Iterator[tuple[str, Any, str | None]]:
    """Each leaf's name and value, and the name of the outermost object that it is in."""
    waiting: list[tuple[str, Any, str | None]] = [("", state, None)]
    seen: dict[int, Any] = {}  # a pickle's containers can form loops
    while waiting:
        name, stored, owner = waiting.pop()
        if len(name) > LONGEST_NAME:
            raise FormatError(f"a name in it, with all its parts, is over {LONGEST_NAME:,} long")
        is_parameter = PARAMETER.search(name)
        if id(stored) in seen and not is_parameter:
            continue
        value = stored if PACKED.search(name) else opened(stored)
        if PACKED.search(name) or not isinstance(value, Mapping | list | tuple):
            yield name, value, owner
        elif is_parameter:  # a list is then its values, and a dict is an optimiser's state
            if isinstance(value, Attributes) or not isinstance(value, Mapping):
                yield name, stored, owner
        elif not _is_optimiser(value):
            seen[id(stored)] = stored
            owner = name if owner is None and isinstance(value, Attributes) else owner
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            waiting += [
                (f"{name}.{key if isinstance(key, str | int) else place}".lstrip("."), each, owner)
                for place, (key, each) in enumerate(items)
            ][::-1]


def _is_optimiser(container: Any) -> bool:
    return isinstance(container, Mapping) and container.keys() == {"state", "param_groups"}


def _is_array(value: Any) -> bool:
    return isinstance(value, list | tuple) or hasattr(value, "shape")


def _is_of_a_layer(name: str, value: Any) -> bool:
    is_named = PARAMETER.search(name) or RECURRENT_MARK.search(name) or OTHER_CELL.search(name)
    return bool(PACKED.search(name) or (is_named and isinstance(value, Tensor)))


def _start(name: str) -> str | None:
    return name[: found.start()] if (found := PARAMETER.search(name)) else None
