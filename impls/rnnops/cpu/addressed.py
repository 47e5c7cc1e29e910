"""Inference on bare addresses, for a framework whose tensors cost time to wrap as arrays.

The caller vouches for every address: float32, contiguous, and of the shape in `driver.LayerKernel`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cpu.layer import FusedStack, Source
from rnnops.cpu.openmp import LENT_THREADS
from rnnops.cpu.plan import plan_inference
from rnnops.rnn import RNN

# (x, h0, c0, y, h, c), where 0 stands for none. Unless the stack is frozen, a list follows of the
# weights, in the order of `Weights.arrays`. Last come the two arrays of `Lengths`, if rows differ.
Run: TypeAlias = Callable[..., None]

_FLOAT = np.dtype(np.float32)


class _AddressedLayer(NamedTuple):
    source: Source  # without its arrays
    packed: object  # if it is frozen
    own_of: Callable[[Sequence[int]], tuple[int, ...]]  # from all weights, and a 0 after them


class AddressedStack:
    """Unless it is `frozen`, it keeps no weights, and each call reads those that it is given."""

    def __init__(self, stack: FusedStack, rnn: RNN, frozen: bool) -> None:
        self._sizes = rnn.num_directions, rnn.state_size, rnn.c_size
        self._frozen, places = frozen, count()
        self._layers = [
            _AddressedLayer(
                layer.source._replace(arrays=[]),
                layer.packed if frozen else None,
                itemgetter(*(-1 if each is None else next(places) for each in layer.source.arrays)),
            )
            for layer in stack.layers
        ]

    def bind(self, steps: int, batch: int) -> Run:
        """For at least one step and one row, on the threads that are lent now."""
        *lower, top = (self._bound(each, steps, batch) for each in self._layers)
        if not lower:
            return top
        directions, h_size, c_size = self._sizes
        between, empty = (steps, batch, directions * h_size), np.empty
        to_h, to_c = (directions * batch * size * _FLOAT.itemsize for size in (h_size, c_size))

        def run(x: Any, h0: int, c0: int, y: int, h: int, c: int, *rest: Any) -> None:
            for layer in lower:
                layer(x, h0, c0, x := empty(between, _FLOAT), h, c, *rest)
                h0, c0, h, c = h0 and h0 + to_h, c0 and c0 + to_c, h + to_h, c and c + to_c
            top(x, h0, c0, y, h, c, *rest)

        return run

    def _bound(self, layer: _AddressedLayer, steps: int, batch: int) -> Run:
        source, packed, own_of = layer
        forward, lent = source.library.forward, LENT_THREADS.get()
        plan = bytes(plan_inference(source.shape, steps, batch))
        if self._frozen:
            return partial(forward, packed, lent, plan)
        pack = source.packer_for_one_call(steps, batch)

        def run(
            x: Any, h0: int, c0: int, y: Any, h: int, c: int, weights: list[int], *lengths: Array
        ) -> None:
            forward(pack(*own_of((*weights, 0))), lent, plan, x, h0, c0, y, h, c, *lengths)

        return run
