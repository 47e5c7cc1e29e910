"""One layer's weights on the device, and copies of arrays in the format of the products."""

from functools import lru_cache
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.cuda import variants
from rnnops.cuda.arguments import FLOAT32, FORMATS, Conversion, Format
from rnnops.cuda.device import Device, Launch
from rnnops.cuda.problem import LayerProblem, pieces
from rnnops.rnn import Weights

_CONVERT = Launch(variants.CONVERT, variants.SIMPLE_THREADS)


@lru_cache
def format_of(dtype: np.dtype[Any]) -> Format:
    return FORMATS[dtype.name]


class Converted:
    """Arrays of one shape, end to end at `ptr`, in `number`, once `load` has been called.

    Given the address of `lengths`, padding is cleared. An array that needs nothing is not copied.
    """

    def __init__(
        self, device: Device, arrays: list[Array], number: Format, lengths: int = 0
    ) -> None:
        self._arrays, self._conversions = arrays, []
        first, source = arrays[0], format_of(arrays[0].dtype)
        if len(arrays) == 1 and source == number and not lengths:
            self.ptr = device.address(first)
            return
        size, (batch, width) = first.size, first.shape[-2:]
        self._buffer = device.allocate(len(arrays) * size * number.size)
        self.ptr = self._buffer.ptr
        self._launcher, self._grid = (
            device.launcher(_CONVERT),
            (pieces(size, _CONVERT.threads), 1, 1),
        )
        for index, array in enumerate(arrays):
            ends = device.address(array), self.ptr + index * size * number.size
            self._conversions.append(
                Conversion(*ends, lengths, size, width, batch, source.code, number.code)
            )

    def load(self) -> None:
        for conversion in self._conversions:
            self._launcher(self._grid, conversion)


class LayerWeights:
    """Each direction's weights, contiguous and all of one format."""

    def __init__(self, device: Device, directions: tuple[Weights, ...]) -> None:
        self.device = device
        self.directions = directions
        arrays = directions[0].arrays()  # a cell that is not recurrent may have none
        self.number = format_of(next(iter(arrays.values())).dtype) if arrays else FLOAT32
        self.shapes = {name: array.shape for name, array in arrays.items()}
        self.unit_vectors = "peepholes" if "peepholes" in arrays else "vectors"

    def addresses(self, name: str, offset: int = 0) -> tuple[int, ...]:
        """One for each direction, `offset` numbers in; none if the layer lacks that weight."""
        if name not in self.shapes:
            return ()
        start = offset * self.number.size
        return tuple(self.device.address(getattr(each, name)) + start for each in self.directions)

    def joined(self, name: str, number: Format) -> Converted:
        """The directions' matrices, one under the other."""
        return Converted(self.device, [getattr(each, name) for each in self.directions], number)

    def by_chain(self, name: str, problem: LayerProblem) -> Converted:
        """The same for each head of each direction, whose gates then lie together."""
        if problem.heads == 1:
            return self.joined(name, problem.number)
        blocks = [
            getattr(each, name)[first : first + problem.hidden]
            for each in self.directions
            for head in range(problem.heads)
            for first in range(head * problem.hidden, problem.gate_rows, problem.units)
        ]
        return Converted(self.device, blocks, problem.number)
