"""The operators that exporters put between stored tensors and a recurrent node's inputs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import import_extra
from rnnops.formats.reading import UnreadableLayerError


@dataclass(frozen=True)
class Invocation:
    """One node with its inputs' values. An operator calls `claim` before it takes memory."""

    inputs: Sequence[Any]  # None where an optional one is left out
    attributes: dict[str, Any]
    outputs: int
    claim: Callable[[int], None]
    trial_size: int = 0  # what stands for the sizes that are known only at run time, if any

    @property
    def data(self) -> Array:
        first: Array = self.inputs[0]
        return first

    def integers(self, name: str, position: int) -> Any:
        """A list that early opsets have as an attribute, and later ones as an input; or None."""
        if position < len(self.inputs) and self.inputs[position] is not None:
            return [int(each) for each in self.inputs[position].ravel()]
        return self.attributes.get(name)

    def axis(self, default: int = 0) -> int:
        return int(self.attributes.get("axis", default))


def _slice(call: Invocation) -> Array:
    starts, ends = call.integers("starts", 1), call.integers("ends", 2)
    axes = call.integers("axes", 3) or range(len(starts))
    steps = call.integers("steps", 4) or [1] * len(starts)
    index = [slice(None)] * call.data.ndim
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(*bounds)
    return call.data[tuple(index)]


def _squeeze(call: Invocation) -> Array:
    axes = call.integers("axes", 1)
    return call.data.squeeze(None if axes is None else tuple(axes))


def _reshape(call: Invocation) -> Array:
    shape = call.integers("shape", 1)
    if not call.attributes.get("allowzero"):
        shape = [size or call.data.shape[axis] for axis, size in enumerate(shape)]
    return call.data.reshape(shape)


def _split(call: Invocation) -> list[Array]:
    part = -(-call.data.shape[call.axis()] // call.outputs)
    sizes = call.integers("split", 1) or [part] * call.outputs
    return np.split(call.data, np.cumsum(sizes)[:-1], call.axis())


def _concat(call: Invocation) -> Array:
    call.claim(sum(each.size for each in call.inputs))
    return np.concatenate(call.inputs, call.axis())


def _gather(call: Invocation) -> Array:
    call.claim(call.data.size // call.data.shape[call.axis()] * call.inputs[1].size)
    return np.take(call.data, call.inputs[1], call.axis())  # type: ignore[no-any-return]


def _tile(call: Invocation) -> Array:
    repeats = call.integers("repeats", 1)
    call.claim(call.data.size * math.prod(max(1, each) for each in repeats))
    return np.tile(call.data, repeats)


def _spread(call: Invocation, values: Array, shape: Sequence[int]) -> Array:
    view = np.broadcast_to(values, np.broadcast_shapes(values.shape, tuple(shape)))
    call.claim(view.size)
    return view


def _expand(call: Invocation) -> Array:
    shape = call.integers("shape", 1)
    for axis in range(-min(len(shape), call.data.ndim), 0) if call.trial_size else ():
        if shape[axis] == call.trial_size and call.data.shape[axis] > 1:
            shape[axis] = 1  # the model runs only where this size is the stored one
    return _spread(call, call.data, shape)


def _constant_of_shape(call: Invocation) -> Array:
    value = call.attributes.get("value", np.zeros(1, np.float32))
    return _spread(call, value.reshape(()), call.integers("shape", 0))


def _numpy_type(number: int) -> Any:
    return import_extra("onnx", "onnx").helper.tensor_dtype_to_np_dtype(number)


def _scale_and_zero(call: Invocation) -> tuple[Array, Array]:
    """Of a quantisation by tensor, by axis or by block, in shapes that broadcast with the data."""
    data, axis, block = call.data, call.axis(1), call.attributes.get("block_size")

    def spread(values: Array) -> Any:
        if values.size == 1:
            return values.reshape(())
        if block:
            return np.take(values, np.arange(data.shape[axis]) // block, axis)
        shape = [1] * data.ndim
        shape[axis] = data.shape[axis]
        return values.reshape(shape)

    scale, zero = call.inputs[1], (*call.inputs[2:], None)[0]
    if block and not np.array_equal(*np.delete([scale.shape, data.shape], axis, 1)):
        raise ValueError(f"its scale has shape {scale.shape}, which does not fit {data.shape}")
    return spread(scale), np.zeros(()) if zero is None else spread(zero).astype(np.float64)


def _dequantize(call: Invocation) -> Array:
    scale, zero = _scale_and_zero(call)
    kind = call.attributes.get("output_dtype")
    values: Array = (call.data.astype(np.float64) - zero) * scale.astype(np.float64)
    return values.astype(_numpy_type(kind) if kind else scale.dtype)


def _quantize(call: Invocation) -> Array:
    """Training for quantisation leaves float weights, and this before each DequantizeLinear."""
    scale, zero = _scale_and_zero(call)
    typed = (*call.inputs[2:], None)[0]
    kind = call.attributes.get("output_dtype")
    dtype = np.dtype(_numpy_type(kind) if kind else np.uint8 if typed is None else typed.dtype)
    if dtype.kind not in "iu":
        raise UnreadableLayerError(
            f"it is quantised to {dtype} at run time, which is not evaluated"
        )
    limits = np.iinfo(dtype)
    values: Array = np.clip(np.rint(call.data / scale) + zero, limits.min, limits.max)
    return values.astype(dtype)


def _shape(call: Invocation) -> Array:
    part = slice(call.attributes.get("start"), call.attributes.get("end"))
    return np.array(call.data.shape[part], np.int64)


def _norm(call: Invocation) -> Array:
    """What weight normalisation is exported with."""
    axes = call.integers("axes", 1)
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return np.abs(call.data)
    keep = bool(call.attributes.get("keepdims", 1))
    squares = np.sum(call.data**2, tuple(axes) if axes else None, keepdims=keep)
    return np.asarray(np.sqrt(squares))


def _pointwise(
    function: Callable[..., Any], keep_type: bool = True
) -> Callable[[Invocation], Array]:
    def apply(call: Invocation) -> Array:
        if "axis" in call.attributes:
            raise ValueError("it broadcasts as before opset 7")
        call.claim(math.prod(np.broadcast_shapes(*(each.shape for each in call.inputs))))
        result = np.asarray(function(*call.inputs))
        return result.astype(call.data.dtype) if keep_type else result

    return apply


def _constant(call: Invocation) -> Array:
    ((name, value),) = call.attributes.items()
    if name == "sparse_value":
        raise ValueError("it is sparse")
    return np.asarray(value, np.float32 if name.startswith("value_float") else None)


OPERATORS: dict[str, Callable[[Invocation], Array | list[Array]]] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Identity": lambda call: call.data,
    "Cast": lambda call: call.data.astype(_numpy_type(call.attributes["to"])),
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "CastLike": lambda call: call.data.astype(call.inputs[1].dtype),
    "Shape": _shape,
    "Reshape": _reshape,
    "Flatten": lambda call: call.data.reshape(math.prod(call.data.shape[: call.axis(1)]), -1),
    "Squeeze": _squeeze,
    "Unsqueeze": lambda call: np.expand_dims(call.data, tuple(call.integers("axes", 1))),
    "Transpose": lambda call: call.data.transpose(call.attributes.get("perm")),
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Gather": _gather,
    "Tile": _tile,
    "Expand": _expand,
    "ReduceL2": _norm,
    # Lambdas, since a ufunc would write its result into a further input.
    "Neg": _pointwise(lambda a: -a),
    "Sqrt": _pointwise(lambda a: np.sqrt(a)),
    "Add": _pointwise(lambda a, b: a + b),
    "Sub": _pointwise(lambda a, b: a - b),
    "Mul": _pointwise(lambda a, b: a * b),
    "Div": _pointwise(lambda a, b: a / b),  # integers are then cut toward zero, as ONNX does
    # PyTorch writes the -1 of an `expand` with these.
    "Equal": _pointwise(lambda a, b: a == b, keep_type=False),
    "Where": _pointwise(lambda test, a, b: np.where(test, a, b), keep_type=False),
}
