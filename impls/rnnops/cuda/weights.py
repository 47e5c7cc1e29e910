"""One layer's weights on the device, and copies of arrays in the format of the products."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from rnnops.arrays import Array
from rnnops.cuda import variants
from rnnops.cuda.arguments import FORMATS, Conversion, Format
from rnnops.cuda.device import Device, Launch
from rnnops.cuda.problem import pieces
from rnnops.rnn import Weights

_CONVERT = Launch(variants.CONVERT, variants.SIMPLE_THREADS)


class Held(NamedTuple):
    """An address, and whatever keeps the memory there alive."""

    ptr: int
    owner: object


@lru_cache
def format_of(dtype: np.dtype[Any]) -> Format:
    return FORMATS[dtype.name]


def in_format(device: Device, arrays: list[Array], number: Format, lengths: int = 0) -> Held:
    """Arrays of one shape, end to end, in `number`. With `lengths`, their padding is cleared."""
    first, source = arrays[0], format_of(arrays[0].dtype)
    if len(arrays) == 1 and source == number and not lengths:
        return Held(device.address(first), first)
    size = first.size
    buffer = device.allocate(len(arrays) * size * number.size)
    convert, grid = device.launcher(_CONVERT), (pieces(size, _CONVERT.threads), 1, 1)
    batch, width = first.shape[-2:]
    for index, array in enumerate(arrays):
        ends = device.address(array), buffer.ptr + index * size * number.size
        convert(grid, Conversion(*ends, lengths, size, width, batch, source.code, number.code))
    return Held(buffer.ptr, buffer)


class LayerWeights:
    """Each direction's weights, contiguous and all of one format."""

    def __init__(self, device: Device, directions: tuple[Weights, ...]) -> None:
        self.device = device
        self.directions = directions
        self.number = format_of(directions[0].weight_ih.dtype)

    def addresses(self, name: str, offset: int = 0) -> tuple[int, ...]:
        """One for each direction, `offset` numbers in; none if the layer lacks that weight."""
        if getattr(self.directions[0], name) is None:
            return ()
        address, start = self.device.address, offset * self.number.size
        return tuple([address(getattr(each, name)) + start for each in self.directions])

    def joined(self, name: str, number: Format) -> Held:
        """The directions' matrices, one under the other."""
        return in_format(self.device, [getattr(each, name) for each in self.directions], number)
