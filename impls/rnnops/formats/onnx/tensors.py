"""Stored tensors, in the model or in external data beside it."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.reading import blaming, inspect


def read_tensor(tensor: Any, model: Path) -> Array:
    onnx = import_extra("onnx", "onnx")
    try:
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            array: Array = onnx.numpy_helper.to_array(tensor)
            return array
        entries = {entry.key: entry.value for entry in tensor.external_data}
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type))
        with blaming(f"its external data {entries['location']!r}"):
            return _read_external(entries, dtype, tuple(tensor.dims), model)
    except FormatError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError) as error:
        raise FormatError(f"the tensor is damaged: {error}") from None


def _read_external(
    entries: dict[str, str], dtype: np.dtype[Any], shape: tuple[int, ...], model: Path
) -> Array:
    path = (model.parent / entries["location"]).resolve()
    # A download cache links both the model and its data to one other folder.
    if not any(map(path.is_relative_to, (model.parent.resolve(), model.resolve().parent))):
        raise FormatError("it is outside the model's folder, so it is not read")
    size, _ = inspect(path)
    offset, count = int(entries.get("offset", 0)), math.prod(shape)
    needed = count * dtype.itemsize
    if min(offset, count) < 0 or int(entries.get("length", needed)) != needed:
        raise FormatError(f"the offset and length do not fit the tensor's {needed:,} bytes")
    if offset + needed > size:
        raise FormatError(f"it is truncated: it has {size:,} bytes, of {offset + needed:,} or more")
    return np.fromfile(path, dtype, count, offset=offset).reshape(shape)
