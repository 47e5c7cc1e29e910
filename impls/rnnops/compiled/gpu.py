"""A compiled RNN on a GPU: results go back where x came from, in the kind of array it came in."""

from functools import partial
from typing import Any

import numpy as np

from rnnops.compiled.rnn import CompiledRNN, Pullback
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.placement import Placement, cupy, is_cuda_tensor, is_like, mover
from rnnops.implementation import Gradients, Implementation, KernelOutputs, Outputs, Precision
from rnnops.inputs import Converter
from rnnops.rnn import RNN

_KERNEL_TYPES = frozenset(map(np.dtype, FORMATS))


class GpuCompiledRNN(CompiledRNN):
    """It lives on the GPU that is current when it is compiled."""

    def __init__(
        self, implementation: Implementation, rnn: RNN, precision: Precision, *others: Any
    ) -> None:
        self._place = Placement(precision)
        self._place.run(super().__init__, implementation, rnn, precision, *others)
        if self.rnn is not rnn:  # borrowed arrays are the caller's to look after
            self._place.lend_to_any_stream(self)

    def __call__(self, x: Any, h0: Any = None, c0: Any = None, lengths: Any = None) -> Outputs:
        outputs = self._place.run(super().__call__, x, h0, c0, lengths)
        return outputs if is_like(x, outputs.y) else self._place.run(self._restored, x, outputs)

    def advance(self, chunk: Any, h: Any, c: Any, lengths: Any) -> KernelOutputs:
        outputs = self._place.run(super().__call__, chunk, h, c, lengths)
        if is_like(chunk, outputs.y):
            return outputs
        return self._place.run(self._restored_unrounded, chunk, outputs)

    def vjp(
        self,
        x: Any,
        h0: Any = None,
        c0: Any = None,
        lengths: Any = None,
        dropout_seed: int | None = None,
        need_dx: bool = True,
    ) -> tuple[Outputs, Pullback]:
        place = self._place
        outputs, inner = place.run(super().vjp, x, h0, c0, lengths, dropout_seed, need_dx)

        def pullback(dy: Any, dh: Any = None, dc: Any = None) -> Gradients:
            # Through `self`, whose death waits for the work that reads its weights.
            gradients = self._place.run(inner, dy, dh, dc)
            if is_like(dy, gradients.h0):
                return gradients
            return place.run(partial(_restored_gradients, place), dy, gradients)

        return outputs if is_like(x, outputs.y) else place.run(self._restored, x, outputs), pullback

    def _restored(self, x: Any, outputs: Outputs) -> Outputs:
        restore = self._place.restorer(x)
        return Outputs._make(None if each is None else restore(each) for each in outputs)

    def _restored_unrounded(self, x: Any, outputs: Outputs) -> KernelOutputs:
        (y, h, c), move = outputs, mover(x)
        return self._place.restorer(x)(y), move(h), None if c is None else move(c)

    def _adopt(self, rnn: RNN) -> RNN:
        """The weights on this GPU, contiguous and of one type."""
        arrays = [a for layer in rnn.weights for each in layer for a in each.arrays().values()]
        if not arrays:
            return rnn
        dtype = arrays[0].dtype
        is_taken = dtype in _KERNEL_TYPES or dtype == self._place.widest
        if not is_taken or any(array.dtype != dtype for array in arrays):
            dtype = self._place.widest
        elif self._borrow and all(map(self._place.holds, arrays)):
            return rnn
        return rnn.map_weights(lambda array: cupy.array(array, dtype, order="C"))

    def _converter(self) -> Converter:
        return self._place.convert


def _restored_gradients(place: Placement, dy: Any, gradients: Gradients) -> Gradients:
    """The weights' gradients of a PyTorch call stay CuPy arrays, which is what `Weights` holds."""
    restore = place.restorer(dy)
    *arrays, weights = gradients
    if not is_cuda_tensor(dy):
        weights = tuple(tuple(each.map(restore) for each in layer) for layer in weights)
    return Gradients._make([*(None if each is None else restore(each) for each in arrays), weights])
