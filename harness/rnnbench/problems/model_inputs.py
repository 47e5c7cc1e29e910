"""What goes into a user's model: their own arrays, and made-up ones for a whole ONNX model."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from rnnbench.problems.shapes import MAX_VALUES
from rnnops import FormatError, InputError
from rnnops.arrays import Array
from rnnops.errors import import_extra
from rnnops.formats.reading import first_line, inspect, printable, reading

# For a free axis that holds no rows: frames of features, a frame of audio, a second of it, a step.
_TRIAL_LENGTHS = (100, 512, 16_000, 1)
_MOST_GUESSED_VALUES = 2**24
_ROWS = re.compile(r"batch|rows|^[bn]$", re.IGNORECASE)
_STEPS = re.compile(r"seq|time|step|len|frame|sample|width|^[tl]$", re.IGNORECASE)

Size: TypeAlias = int | str  # a free one has its name, or ""


def mapped_array(path: Path) -> Array:
    """It is not read until its size has been accepted. Errors do not yet name the file."""
    if not inspect(path)[1].startswith(b"\x93NUMPY"):
        raise FormatError("it is not a .npy file; save one array with numpy.save")
    try:
        array: Array = np.load(path, mmap_mode="r", allow_pickle=False)
    except Exception as error:  # the header is Python text, whose parser raises many things
        raise FormatError(
            f"it is truncated or damaged, or holds objects ({first_line(error)})"
        ) from None
    if array.dtype.kind not in "fiub":
        raise FormatError(f"it has type {array.dtype}; expected real numbers")
    return array


@dataclass(frozen=True)
class GraphInput:
    name: str
    dtype: np.dtype[Any]
    shape: tuple[Size, ...]
    tested_for: int | None = None  # a number that the graph compares it with, such as a sample rate

    def __str__(self) -> str:
        return printable(f"{self.name} [{', '.join(str(each) or '?' for each in self.shape)}]")


@dataclass(frozen=True)
class Feeds:
    arrays: dict[str, Array]
    about: str
    guessed: bool  # neither the file nor the user gave some size, or some input of whole numbers


def inputs_of(graph: Any) -> list[GraphInput]:
    """Those that a run must be given."""
    onnx = import_extra("onnx", "onnxruntime")
    stored = {each.name: each for each in graph.initializer}
    constants = [each for each in graph.node if each.op_type == "Constant"]
    numbers = stored | {node.output[0]: each.t for node in constants for each in node.attribute}
    compared = {
        name: int(onnx.numpy_helper.to_array(numbers[other]))
        for node in graph.node
        if node.op_type == "Equal"
        for name, other in (node.input, node.input[::-1])
        if other in numbers and numbers[other].data_type == onnx.TensorProto.INT64
        if not numbers[other].dims
    }
    found = []
    for each in (each for each in graph.input if each.name not in stored):
        kind = each.type.tensor_type
        if kind.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
            raise FormatError(f"its input {printable(each.name)} is no tensor of numbers")
        shape = [
            size.dim_value if size.dim_value > 0 else size.dim_param for size in kind.shape.dim
        ]
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))
        found.append(GraphInput(each.name, dtype, tuple(shape), compared.get(each.name)))
    return found


def trial_feeds(
    inputs: Sequence[GraphInput], dims: Sequence[str], feeds: Sequence[str], seed: int = 0
) -> Iterator[Feeds]:
    """What to try the model on, the likeliest first. `dims` and `feeds` are the options' texts."""
    values = _given_values(inputs, feeds)
    shapes = _given_shapes(inputs, dims, values)
    is_free = any(isinstance(size, str) for shape in shapes.values() for size in shape)
    guessed = is_free or any(each.dtype.kind != "f" and each.name not in values for each in inputs)
    tried: list[dict[str, tuple[int, ...]]] = []
    for length, alike in product(_TRIAL_LENGTHS, (False, True)):
        sizes = _with_guesses(shapes, length, alike)
        count = sum(map(math.prod, sizes.values()))
        if count > MAX_VALUES and not tried:
            raise InputError(f"the inputs hold {count:,} values; the limit is {MAX_VALUES:,}")
        if not tried or (sizes not in tried and count <= _MOST_GUESSED_VALUES):
            tried.append(sizes)
            arrays = _arrays(inputs, sizes, values, seed)
            yield Feeds(arrays, ", ".join(_about(*each) for each in arrays.items()), guessed)


def _pairs(option: str, texts: Sequence[str], form: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for text in texts:
        name, _, value = (each.strip() for each in text.partition("="))
        if not name or not value:
            raise InputError(f"--{option} is {text!r}; expected {form}")
        if pairs.setdefault(name, value) != value:
            raise InputError(f"--{option} gives {name} twice")
    return pairs


def _given_values(inputs: Sequence[GraphInput], feeds: Sequence[str]) -> dict[str, Array]:
    """A number has no axes, and fills its input."""
    by_name, values = {each.name: each for each in inputs}, {}
    for name, text in _pairs("feed", feeds, "INPUT=FILE.npy or INPUT=NUMBER").items():
        if name not in by_name:
            raise InputError(f"--feed names {name!r}; {_listed(inputs)}")
        try:
            value = np.array(float(text))
        except ValueError:
            with reading(text) as path:
                value = mapped_array(path)
        if value.size > MAX_VALUES:
            raise InputError(f"{text} holds {value.size:,} values; the limit is {MAX_VALUES:,}")
        with np.errstate(all="ignore"):
            values[name] = np.array(value, dtype := by_name[name].dtype, order="C")
        if not (np.isfinite(values[name]) if dtype.kind == "f" else values[name] == value).all():
            raise InputError(f"--feed {name}: {text} does not fit the input's type, {dtype}")
    return values


def _given_shapes(
    inputs: Sequence[GraphInput], dims: Sequence[str], values: Mapping[str, Array]
) -> dict[str, tuple[Size, ...]]:
    whole = {name: each.shape for name, each in values.items() if each.ndim}
    axes = {size for each in inputs for size in each.shape if isinstance(size, str)}
    named: dict[Size, int] = {}
    for name, text in _pairs("dim", dims, "AXIS=SIZE, or INPUT=SIZE,SIZE,...").items():
        parts = re.split(r"\s*[,x\N{MULTIPLICATION SIGN}]\s*", text.strip("[]() "))
        if not all(re.fullmatch(r"0*[1-9][0-9]{0,11}", each) for each in parts):
            raise InputError(f"--dim {name} is {text!r}; expected whole numbers from 1")
        sizes = tuple(map(int, parts))
        if name in axes and len(sizes) == 1:
            named[name] = sizes[0]
        elif name not in (each.name for each in inputs):
            raise InputError(
                f"--dim {name}={text} fits no free axis and no input; {_listed(inputs)}"
            )
        elif whole.setdefault(name, sizes) != sizes:
            raise InputError(f"--dim {name} is {text}, but its --feed has shape {whole[name]}")
    for each in (each for each in inputs if each.name in whole and each.shape):
        sizes = whole[each.name]
        needed = [
            named.setdefault(own, size) if own and isinstance(own, str) else own or size
            for own, size in zip(each.shape, sizes, strict=False)
        ]
        if len(sizes) != len(each.shape) or needed != list(sizes):
            raise InputError(
                f"the shape {list(sizes)} does not fit the model's input {each}, or another option"
            )
    return {
        each.name: whole.get(each.name) or tuple(named.get(size, size) for size in each.shape)
        for each in inputs
    }


def _listed(inputs: Sequence[GraphInput]) -> str:
    return f"the model takes {', '.join(map(str, inputs))}"


def _with_guesses(
    shapes: Mapping[str, tuple[Size, ...]], length: int, alike: bool
) -> dict[str, tuple[int, ...]]:
    """One row of `length` steps. Unless `alike`, later inputs are states, of rows and no steps."""
    named: dict[str, int] = {}

    def guess(size: Size, axis: int, is_first: bool) -> int:
        if isinstance(size, int):
            return size
        is_rows = _ROWS.search(size) or not (_STEPS.search(size) or (axis and (is_first or alike)))
        chosen = 1 if is_rows else length
        return named.setdefault(size, chosen) if size else chosen

    return {
        name: tuple(guess(size, axis, not place) for axis, size in enumerate(shape))
        for place, (name, shape) in enumerate(shapes.items())
    }


def _arrays(
    inputs: Sequence[GraphInput],
    sizes: Mapping[str, tuple[int, ...]],
    values: Mapping[str, Array],
    seed: int,
) -> dict[str, Array]:
    generator, arrays = np.random.default_rng(seed), {}
    first = next(iter(sizes.values()), ())
    steps = max((*(first[:-1] if len(first) > 2 else first), 1))
    for each in inputs:
        value: Any = values.get(each.name)
        if value is None and each.dtype.kind == "f":
            value = generator.standard_normal(sizes[each.name], np.float32)
        elif value is None:
            value = steps if "len" in each.name.lower() else each.tested_for or 1
        arrays[each.name] = np.broadcast_to(value, sizes[each.name]).astype(each.dtype, order="C")
    return arrays


def _about(name: str, array: Array) -> str:
    is_number = array.size == 1 and array.dtype.kind != "f"
    return f"{printable(name)} {f'= {array.item()}' if is_number else list(array.shape)}"
