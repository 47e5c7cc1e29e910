"""ONNX Runtime's DynamicQuantizeLSTM: an LSTM node whose W and R are transposed integers."""

from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError
from rnnops.formats.onnx.scopes import RUNTIME_DOMAIN, Scope

QUANTISED_LSTM = "DynamicQuantizeLSTM"
SCALE_INPUTS = {"W": 8, "R": 10}  # the zero point follows each


def is_quantised_lstm(node: Any) -> bool:
    return (node.domain, node.op_type) == (RUNTIME_DOMAIN, QUANTISED_LSTM)


def dequantised(role: str, integers: Array, node: Any, scope: Scope) -> Array:
    """As a float node has it. A scale is for a direction, or for one row of a direction."""
    names = node.input[SCALE_INPUTS[role] :][:2]
    if len(names) < 2 or not all(map(scope.is_given, names)):
        raise FormatError("it lacks its scale or its zero point")
    scale, zero = map(scope.value, names)
    fitting = (integers.shape[:1], integers.shape[::2])
    if integers.ndim != 3 or scale.shape not in fitting or zero.shape != scale.shape:
        raise FormatError(
            f"it has shape {integers.shape}, its scale {scale.shape} and its zero point "
            f"{zero.shape}, which do not fit"
        )
    if integers.dtype.kind not in "iu" or zero.dtype != integers.dtype or scale.dtype.kind != "f":
        raise FormatError(f"it has type {integers.dtype}; expected integers, with a float scale")
    scale, zero = (each.astype(np.float32)[..., None] for each in (scale, zero))
    scale, zero = (each if each.ndim == 3 else each[..., None] for each in (scale, zero))
    with np.errstate(all="ignore"):
        values: Array = (integers.swapaxes(1, 2) - zero) * scale
    return values
