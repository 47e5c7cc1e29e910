"""One layer of the fused CPU kernels, as the driver calls it."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from itertools import cycle
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import options_record
from rnnops.cpu.build import Library
from rnnops.cpu.machine import l2_bytes
from rnnops.cpu.openmp import LENT_THREADS
from rnnops.cpu.plan import (
    LayerShape,
    Packing,
    plan_inference,
    plan_packing,
    plan_training,
    repays_packing,
)
from rnnops.driver import HostStack, LayerPullback
from rnnops.errors import UnsupportedError
from rnnops.implementation import KernelOutputs, KernelPullback
from rnnops.rnn import RNN, Weights

_FLOAT = np.dtype(np.float32)
_ARRAYS = tuple(field.name for field in fields(Weights))  # `Arrays` in layer.h
_arrays_of = attrgetter(*_ARRAYS)
_FINITE = 3.38e38  # in bfloat16 too
_lent = LENT_THREADS.get


class Description(NamedTuple):
    """The part of `Description` in layer.h that a layer fixes."""

    code: int
    inputs: int
    hidden: int
    projection: int
    directions: int
    heads: int
    first_reversed: bool
    multiplies_input: bool
    tail: int


class PackOptions(NamedTuple):
    """The rest of it, which each packing chooses."""

    finite: bool
    lasting: bool
    threads: int
    copies: int
    for_backward: bool
    unpacked: bool


_DESCRIPTION = struct.Struct(f"{len(Description._fields + PackOptions._fields)}q")


class Source(NamedTuple):
    """A layer before packing."""

    library: Library
    shape: LayerShape
    description: Description
    options: bytes
    arrays: list[Array | None]  # of each direction in turn

    def pack(self, packing: Packing, for_backward: bool = False, lasting: bool = False) -> object:
        """Only weights that are `lasting`, for many calls, repay a look for infinities and NaN."""
        finite = lasting and all(
            max(each.max(), -each.min()) < _FINITE
            for name, each in zip(cycle(_ARRAYS), self.arrays)
            if name == "weight_hh" and each is not None
        )
        return self.packer(packing, for_backward, lasting, finite)(*self.arrays)

    def packer(
        self,
        packing: Packing,
        for_backward: bool = False,
        lasting: bool = False,
        finite: bool = False,
        unpacked: bool = False,
    ) -> Callable[..., object]:
        """A function that packs any arrays like these, or their addresses."""
        choices = PackOptions(finite, lasting, *packing, for_backward, unpacked)
        description = _DESCRIPTION.pack(*self.description, *choices)
        return partial(self.library.pack, _lent(), description, self.options)

    def packer_for_one_call(self, steps: int, batch: int) -> Callable[..., object]:
        """For inference. A call too small to repay packing reads the weights where they lie."""
        if repays_packing(self.shape, steps, batch):
            return self.packer(plan_packing(self.shape))
        return self.packer(Packing(threads=1, copies=1), unpacked=True)


class FusedStack(HostStack):
    def __init__(self, library: Library, code: int, rnn: RNN, threads: int) -> None:
        """`code` is the address of the cell's `CellCode`."""
        self.layers = [
            CpuLayer(_source_of(library, code, rnn, index, threads), directions)
            for index, directions in enumerate(rnn.weights)
        ]
        self._trains = library.backward is not None
        super().__init__(rnn, self.layers)

    def vjp(self, *arguments: Any, **keywords: Any) -> tuple[KernelOutputs, KernelPullback]:
        if not self._trains:
            raise UnsupportedError(
                "the CPU kernels train in float32; lower precisions are for inference"
            )
        return super().vjp(*arguments, **keywords)


def _source_of(library: Library, code: int, rnn: RNN, layer: int, threads: int) -> Source:
    cell, directions = rnn.cell, rnn.weights[layer]
    heads = rnn.heads
    inputs = rnn.output_size if layer else rnn.input_size
    sizes = (inputs, rnn.hidden_size // heads, rnn.projection_size, len(directions))
    shape = LayerShape(
        *sizes,
        gates=len(cell.gates),
        two_rounds=bool(rnn.projection_size) or cell.traits.reset_before,
        lanes=library.lanes,
        l2_bytes=l2_bytes(),
        threads=threads,
        per_word=library.per_word,
        multiplications=library.multiplications,
        layers=rnn.num_layers,
        heads=heads,
        recurrent=cell.recurrent,
        multiplies_input=not rnn.projected,
        operations=cell.traits.operations,
    )
    description = Description(
        code, *sizes, heads, rnn.reversed[0], shape.multiplies_input, shape.tail
    )
    options = b"".join(options_record(each, rnn.has_peepholes).tobytes() for each in rnn.cells)
    return Source(library, shape, description, options, _contiguous(directions))


def _contiguous(directions: Sequence[Weights]) -> list[Array | None]:
    return [
        None if array is None else np.ascontiguousarray(array, _FLOAT)
        for weights in directions
        for array in _arrays_of(weights)
    ]


class CpuLayer:
    """No call changes the packed weights, so threads can share them."""

    def __init__(self, source: Source, directions: Sequence[Weights]) -> None:
        self.source = source
        self._directions = directions
        self._shape = source.shape
        self._forward = source.library.forward
        self._weights_change = False
        self.packed: object = None  # for inference
        self._pack_for_inference()
        self._outputs = source.shape.directions * source.shape.heads * source.shape.width
        # Of the last call: x's shape, y's shape and the plan.
        self._recent: tuple[tuple[int, ...], tuple[int, ...], bytes] = ((), (), b"")

    def reload(self) -> None:
        """From now on each call packs for itself, and nothing packed is kept."""
        self.packed, self._weights_change = None, True
        library, shape, description, options, _ = self.source  # quicker than _replace
        self.source = Source(library, shape, description, options, _contiguous(self._directions))

    def _pack_for_inference(self) -> object:
        packed = self.source.pack(plan_packing(self._shape), lasting=not self._weights_change)
        self.packed = None if self._weights_change else packed
        return packed

    def forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> Array:
        x_shape, y_shape, plan = self._recent
        if x.shape != x_shape:
            y_shape, plan = self._plan(*x.shape[:2])
            self._recent = (x.shape, y_shape, plan)
        y, packed = np.empty(y_shape, _FLOAT), self.packed
        if packed is None and self._weights_change:
            source = self.source  # held to the end, since its arrays may be read where they lie
            packed = source.packer_for_one_call(*x.shape[:2])(*source.arrays)
        elif packed is None:
            packed = self._pack_for_inference()
        self._forward(packed, _lent(), plan, x, h0, c0, y, h, c, *_sorted(lengths))
        return y

    def bind(self, steps: int, batch: int) -> tuple[tuple[int, ...], Callable[..., object]]:
        """It runs on the pool's threads, since lent ones are lent for a single call."""
        y_shape, plan = self._plan(steps, batch)
        return y_shape, partial(
            self._forward, self.packed or self._pack_for_inference(), None, plan
        )

    def _plan(self, steps: int, batch: int) -> tuple[tuple[int, ...], bytes]:
        return (steps, batch, self._outputs), bytes(plan_inference(self._shape, steps, batch))

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        h: Array,
        c: Array | None,
    ) -> tuple[Array, LayerPullback]:
        steps, batch, _ = x.shape
        there, back = plan_training(self._shape, steps, batch)
        y = np.empty((steps, batch, self._outputs), _FLOAT)
        self.packed = None  # so that only one pass's packed weights take memory at a time
        source, packing = self.source, plan_packing(self._shape, there.groups)
        tape = source.library.record(
            source.pack(packing), _lent(), bytes(there), x, h0, c0, y, h, c, *_sorted(lengths)
        )
        return y, partial(_pull_back, source, packing, tape, bytes(back), x)


def _pull_back(
    source: Source,
    packing: Packing,
    tape: object,
    plan: bytes,
    x: Array,
    dy: Array,
    dh: Array | None,
    dc: Array | None,
    dh0: Array,
    dc0: Array | None,
    need_dx: bool = True,
) -> tuple[Any, tuple[Weights, ...]]:
    dx = np.empty(x.shape, _FLOAT) if need_dx else None
    found: list[Any] = [None if each is None else np.empty_like(each) for each in source.arrays]
    if not need_dx:  # nothing else is multiplied by the input weights
        named = zip(cycle(_ARRAYS), source.arrays)
        source = source._replace(arrays=[None if name == "weight_ih" else a for name, a in named])
    packed = source.pack(packing, for_backward=True)
    source.library.backward(packed, tape, _lent(), plan, x, dy, dh, dc, dx, dh0, dc0, *found)
    starts = range(0, len(found), len(_ARRAYS))
    return dx, tuple(Weights(*found[start : start + len(_ARRAYS)]) for start in starts)


def _sorted(lengths: Array | None) -> tuple[Array, ...]:
    """`Lengths` in chain.h."""
    if lengths is None:
        return ()
    return np.ascontiguousarray(lengths, np.int32), (-lengths).argsort(kind="stable")
