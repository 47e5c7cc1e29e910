"""Honest implementations of the low precisions, made by rounding inside the reference."""

from dataclasses import dataclass

import numpy as np

from rnnbench.conformance.mistakes import with_mantissa
from rnnops import Gradients
from rnnops.reference import ReferenceKernel


def _to_int8(array):
    step = np.abs(array[np.isfinite(array)]).max(initial=1e-30) / 127
    return np.round(array / step) * step


def _to_int16(array):
    finite = np.abs(np.where(np.isfinite(array), array, 0), dtype=np.float64)
    length = np.linalg.norm(finite, axis=-1, keepdims=True)
    step = np.maximum(finite.max(-1, keepdims=True, initial=1e-30) / 32767, length / 46000)
    return (np.round(array / step) * step).astype(array.dtype)


ROUND = {
    "float32": lambda array: array,
    "float16": lambda array: array.astype(np.float16).astype(np.float32),
    "bfloat16": lambda array: with_mantissa(array, 8),
    "int16": _to_int16,
    "int8": _to_int8,
}


def _array_type(rounded, everything):
    """An array whose matrix products round their operands; optionally, every result too."""

    class Rounding(np.ndarray):
        def __array_ufunc__(self, ufunc, method, *inputs, out=None, **options):
            inputs = [np.asarray(a) if isinstance(a, Rounding) else a for a in inputs]
            if ufunc is np.matmul:
                inputs = [rounded(inputs[0]), rounded(inputs[1].swapaxes(-1, -2)).swapaxes(-1, -2)]
            if out is not None:  # sums over steps stay in float32
                getattr(ufunc, method)(*inputs, out=np.asarray(out[0]), **options)
                return out[0]
            result = np.asarray(getattr(ufunc, method)(*inputs, **options))
            stored = ufunc in (np.matmul, np.add, np.multiply, np.tanh)
            stored |= ufunc is np.divide and np.ndim(inputs[1]) > 0  # a sigmoid, not a halving
            if everything and stored and result.dtype == np.float32:
                result = np.asarray(rounded(result))
            return result.view(Rounding)

        def __array_function__(self, function, types, args, kwargs):
            result = super().__array_function__(function, types, args, kwargs)
            return result.view(Rounding) if isinstance(result, np.ndarray) else result

    return Rounding


class _Kernel:
    def __init__(self, rnn, rounded, everything):
        self._type, self._rounded = _array_type(rounded, everything), rounded
        self._store = rounded if everything else np.asarray
        self._kernel = ReferenceKernel(rnn.map_weights(self._enter))

    def _enter(self, array):
        return None if array is None else self._store(np.array(array, np.float32)).view(self._type)

    def _leave(self, array):
        return None if array is None else self._store(np.asarray(array))

    def __call__(self, x, h0, c0, lengths):
        return tuple(map(self._leave, self._kernel(*map(self._enter, (x, h0, c0)), lengths)))

    def vjp(self, x, h0, c0, lengths, seed):
        outputs, back = self._kernel.vjp(*map(self._enter, (x, h0, c0)), lengths, seed)

        def pullback(*upstream):
            *inputs, weights = back(*map(self._enter, upstream))
            weights = tuple(tuple(each.map(self._leave) for each in layer) for layer in weights)
            return Gradients(*map(self._leave, inputs), weights)

        return tuple(map(self._leave, outputs)), pullback


@dataclass(frozen=True)
class Rounded:
    """`everything` rounds the sums, the gates and c too. `actually` is a false claim."""

    name: str = "rounded"
    everything: bool = False
    actually: str | None = None

    @property
    def extended(self):
        """With its gates in float16, minLSTM divides 0 by 0, which is no honest result."""
        return not self.everything

    def unsupported(self, rnn, precision):
        known = (self.actually or precision) in ROUND and not (
            self.everything and precision in ("int16", "int8")
        )
        return None if known else f"no {precision}"

    def prepare(self, rnn, precision, threads):
        return _Kernel(rnn, ROUND[self.actually or precision], self.everything)


PRODUCTS = Rounded("rounded products")
EVERYTHING = Rounded("rounded everything", everything=True)
