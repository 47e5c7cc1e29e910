"""A .weights file: a header, and then dense blocks of float32."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError
from rnnops.formats.darknet.dialects import Dialect
from rnnops.formats.reading import inspect

_VERSION = struct.Struct("<3i")


@dataclass(frozen=True)
class Block:
    """The sizes of one dense block, of which every Darknet layer is built."""

    inputs: int
    outputs: int
    normalised: bool
    has_statistics: bool  # in the file; a normalised block without them keeps those it starts with

    @property
    def values(self) -> int:
        return self.outputs * (1 + self.inputs + 3 * self.has_statistics)


class Affine(NamedTuple):
    """A dense block with its normalisation folded in."""

    weight: Array  # [outputs, inputs]
    bias: Array


def read_blocks(path: Path, blocks: Sequence[Block], dialect: Dialect) -> list[Affine]:
    size, head = inspect(path)
    if size < _VERSION.size:
        raise FormatError(f"it is truncated: {size} bytes do not hold the header")
    major, minor, _ = _VERSION.unpack_from(head)
    long_count = 10 * major + minor >= 2 and (dialect.is_fork or max(major, minor) < 1000)
    header = _VERSION.size + (8 if long_count else 4)  # then comes the count of samples seen
    expected = header + 4 * sum(block.values for block in blocks)
    if size != expected:
        raise FormatError(
            f"it is {'truncated' if size < expected else 'oversized'}, or not of this .cfg and "
            f"dialect: it has {size:,} bytes, and as {dialect.name} the .cfg needs {expected:,}"
        )
    with path.open("rb") as file:
        file.seek(header)
        return [
            _fold(np.fromfile(file, "<f4", block.values), block, max(major, minor) > 1000, dialect)
            for block in blocks
        ]


@np.errstate(all="ignore")  # a diverged training run saves infinities
def _fold(values: Array, block: Block, transposed: bool, dialect: Dialect) -> Affine:
    inputs, outputs = block.inputs, block.outputs
    bias, matrix, statistics = np.split(values, [outputs, outputs * (1 + inputs)])
    weight = matrix.reshape(inputs, outputs).T if transposed else matrix.reshape(outputs, inputs)
    if block.normalised:
        stored = statistics if block.has_statistics else np.repeat([1, 0, 0], outputs)
        scale, mean, variance = stored.astype(np.float64).reshape(3, outputs)
        if (variance < 0).any():
            raise FormatError("it holds a negative variance: it is damaged, or not of this .cfg")
        gain = scale / dialect.deviation(variance)
        weight, bias = weight * gain[:, None], bias - gain * mean
    return Affine(np.ascontiguousarray(weight, np.float32), bias.astype(np.float32))
