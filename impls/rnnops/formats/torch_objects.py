"""What the objects in PyTorch's pickles stand for: tensors, containers and modules."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.errors import FormatError
from rnnops.formats.pickles import Pickled
from rnnops.formats.reading import UnreadableLayerError, first_line, float_copy
from rnnops.formats.tensors import PARAMETER, Attributes, Tensor

# Each class of storage, with PyTorch's name for the type of its values and their size in bytes.
_STORAGES = {
    **{"Double": ("float64", 8), "Float": ("float32", 4), "Half": ("float16", 2)},
    **{"BFloat16": ("bfloat16", 2), "ComplexDouble": ("complex128", 16)},
    **{"ComplexFloat": ("complex64", 8), "Long": ("int64", 8), "Int": ("int32", 4)},
    **{"Short": ("int16", 2), "Char": ("int8", 1), "Byte": ("uint8", 1), "Bool": ("bool", 1)},
    **{"QInt32": ("qint32", 4), "QInt8": ("qint8", 1), "QUInt8": ("quint8", 1)},
    **{"QUInt4x2": ("quint4x2", 1), "QUInt2x4": ("quint2x4", 1), "Untyped": ("uint8", 1)},
}
_FLOATS = {"float64": "<f8", "float32": "<f4", "float16": "<f2", "bfloat16": "<u2"}
_QUANTISED = {"qint8": "i1", "quint8": "u1"}
_STRIDED = ("tensor", "tensor_v2", "tensor_v3", "qtensor")  # each follows _REBUILD
_AROUND_A_TENSOR = ("parameter", "parameter_with_state", "device_tensor_from_cpu_tensor")
_REBUILD = "torch._utils._rebuild_"
_MODULE_PARTS = ("_parameters", "_buffers", "_modules")
_SCRIPTED = "__torch__."
_STANDARD_MODULES = ("torch.", "rnnops.torch.")


@dataclass(frozen=True)
class Storage:
    dtype: str
    item_size: int
    read: Callable[[], bytes]

    @classmethod
    def of_class(cls, kind: Any, read: Callable[[], bytes]) -> "Storage":
        return cls(*_STORAGES[kind.name.rpartition(".")[2].removesuffix("Storage")], read)


def opened(value: Any) -> Any:
    """A `Tensor` or a container for each record of an object."""
    if not isinstance(value, Pickled):
        return value
    name, arguments = value.name, value.arguments
    if name == "torch._tensor._rebuild_from_type_v2":  # a subclass, or a tensor with attributes
        return opened(arguments[0](*arguments[2]))
    if name.startswith(_REBUILD):
        return _tensor(name.removeprefix(_REBUILD), arguments)
    if name.startswith("torch.jit._pickle."):  # a list or dict, with a note of its type
        return arguments[0]
    if name == "collections.OrderedDict":  # Python 2 passed it the items
        return dict(*arguments) | value.members
    state = value.state if isinstance(value.state, dict) else {"state": value.state}
    if name.startswith(_SCRIPTED):
        return _module(name.removeprefix(_SCRIPTED), state)
    if all(part in state for part in _MODULE_PARTS):
        members = {key: each for part in _MODULE_PARTS for key, each in opened(state[part]).items()}
        return _module(name, state | members)
    return Attributes(dict(enumerate([*value.entries, *arguments])) | state | value.members)


def _module(kind: str, state: dict[str, Any]) -> Attributes:
    # These hold the same things again, under no names of their own.
    repeats = ("_flat_weights", "_flat_weight_refs", *_MODULE_PARTS)
    own = Attributes({key: each for key, each in state.items() if key not in repeats})
    weights = [key for key, each in own.items() if PARAMETER.search(key) and _is_tensor(each)]
    if weights and (code := _unknown_code(kind, own)):
        refusal = Tensor.refused(
            f"{code} may compute anything. If it computes what torch.nn's layer does, load the "
            "model and save its state_dict()"
        )
        return Attributes(own | dict.fromkeys(weights, refusal))
    told = _nonlinearity_of(own)
    return Attributes(own | {key: replace(opened(own[key]), nonlinearity=told) for key in weights})


def _unknown_code(kind: str, module: Attributes) -> str | None:
    if not kind.startswith(_STANDARD_MODULES):
        return f"it is a {kind[:80]}, whose code"
    if any(opened(module.get(hooks)) for hooks in ("_forward_pre_hooks", "_forward_hooks")):
        return "it has a forward hook, which"
    return None


def _nonlinearity_of(module: Attributes) -> str | None:
    """A layer goes by its mode, and a cell by its nonlinearity. TorchScript may store neither."""
    match module.get("mode", module.get("nonlinearity")):
        case "RNN_TANH" | "tanh":
            return "tanh"
        case "RNN_RELU" | "relu":
            return "relu"
    return None


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Pickled) and value.name.startswith((_REBUILD, "torch._tensor."))


def _tensor(form: str, arguments: tuple[Any, ...]) -> Any:
    if form in _AROUND_A_TENSOR:
        return opened(arguments[0])
    if form not in _STRIDED:
        return Tensor.refused("a tensor of it is sparse, holds no values, or is of a special class")
    storage, offset, shape, strides, *rest = arguments
    view = partial(_view, storage, offset, tuple(shape), tuple(strides))
    if form == "qtensor" and storage.dtype in _QUANTISED:
        read = partial(_dequantised, partial(view, _QUANTISED[storage.dtype]), *rest[0][1:])
        return Tensor(tuple(shape), partial(_checked, read), is_int8=True)
    dtype = rest[2].name.removeprefix("torch.") if form == "tensor_v3" else storage.dtype
    is_negated = form == "tensor_v2" and bool(rest[2:] and rest[2] and rest[2].get("neg"))

    def floats() -> Array:
        if dtype not in _FLOATS:
            raise UnreadableLayerError(f"it has weights quantised to {dtype}, with no scale")
        values = view(_FLOATS[dtype])
        if dtype == "bfloat16":  # the upper half of a float32
            values = (values.astype("<u4") << 16).view("<f4")
        return float_copy("a tensor", -values if is_negated else values)

    return Tensor(tuple(shape), partial(_checked, floats))


def _view(
    storage: Storage, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str
) -> Array:
    data, size = storage.read(), np.dtype(dtype).itemsize
    if math.prod(shape) * size > len(data):
        raise FormatError(f"a tensor has shape {shape}, but stores fewer values")
    # NumPy checks that the view stays inside the data.
    return np.ndarray(shape, dtype, data, offset * size, [each * size for each in strides])


def _dequantised(
    read: Callable[[], Array], scale: Any, zero: Any, axis: int | None = None
) -> Array:
    integers = read().astype(np.float32)
    if axis is not None:
        spread = [-1 if each == axis else 1 for each in range(integers.ndim)]
        scale, zero = opened(scale).read().reshape(spread), _integers(zero).reshape(spread)
    values: Array = (integers - np.float32(zero)) * np.float32(scale)
    return values


def _integers(tensor: Pickled) -> Array:
    storage, offset, shape, strides, *_ = tensor.arguments
    return _view(storage, offset, shape, strides, storage.dtype)


def _checked(read: Callable[[], Array]) -> Array:
    try:
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(read())
    except FormatError:
        raise
    except Exception as error:  # sizes and data come from the file, and zip has many errors too
        raise FormatError(f"a tensor is truncated or damaged ({first_line(error)})") from None
