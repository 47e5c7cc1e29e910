"""Files of named tensors: what PyTorch saves, and safetensors."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.found import Layers
from rnnops.formats.packed import Ways
from rnnops.formats.reading import (
    ZIP,
    UnreadableLayerError,
    blaming,
    first_line,
    float_copy,
    inspect,
    open_zip,
)
from rnnops.formats.shards import Shards
from rnnops.formats.state_dict import Nonlinearity, find_layers
from rnnops.formats.tensors import Tensor, Tensors
from rnnops.formats.torch_files import tensors_in_stream, tensors_in_zip

PICKLE = b"\x80"  # the first byte of one


def is_safetensors(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_tensors(
    shards: Shards, named: Path, nonlinearity: Nonlinearity, direction: Ways
) -> Layers:
    """The layers in all of a model's files together. Errors already name the file `named`."""
    tensors: Tensors = {}
    metadata = dict(shards.metadata)
    with ExitStack() as files:
        for path in shards.paths:
            with nullcontext() if path == named else blaming(f"the model's shard {path.name}"):
                own, notes = _open(path, direction, files)
                if repeated := own.keys() & tensors.keys():
                    raise FormatError(f"it holds {min(repeated)}, as another shard does")
            tensors |= own
            metadata |= notes
        # safetensors stores tied tensors once, and notes which name stands for each other one.
        tensors |= {
            name: tensors[kept]
            for name, kept in metadata.items()
            if isinstance(kept, str) and kept in tensors and name not in tensors
        }
        if missing := shards.places.keys() - tensors.keys():
            name = min(missing)
            raise FormatError(f"the index puts {name} in {shards.places[name]}, which lacks it")
        return find_layers(tensors, nonlinearity)


def _open(path: Path, direction: Ways, files: ExitStack) -> tuple[Tensors, dict[str, str]]:
    """The file's tensors and metadata. They can be read until `files` closes."""
    size, head = inspect(path)
    if is_safetensors(head):
        return _open_safetensors(path, files)
    if head.startswith(ZIP):
        return tensors_in_zip(files.enter_context(open_zip(path, size)), direction), {}
    if head.startswith(PICKLE):
        return tensors_in_stream(files.enter_context(path.open("rb")), size, direction), {}
    raise FormatError("it is neither safetensors nor a PyTorch checkpoint")


def _open_safetensors(path: Path, files: ExitStack) -> tuple[Tensors, dict[str, str]]:
    safetensors = import_extra("safetensors", "safetensors")
    import_extra("ml_dtypes", "safetensors")  # teaches NumPy bfloat16

    @contextmanager
    def checked() -> Iterator[None]:
        try:
            yield
        except safetensors.SafetensorError as error:
            raise FormatError(
                f"it is a truncated, oversized or damaged safetensors file ({first_line(error)})"
            ) from None

    @checked()
    def read(name: str) -> Array:
        kind = file.get_slice(name).get_dtype()
        if kind not in ("F64", "F32", "F16", "BF16"):
            raise UnreadableLayerError(
                f"{name} is quantised to {kind} in a way that the file does not tell"
            )
        return float_copy(name, file.get_tensor(name))

    with checked():
        file = files.enter_context(safetensors.safe_open(path, framework="np"))
        names: list[str] = file.keys()
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in names}
        tensors = {name: Tensor(shape, partial(read, name)) for name, shape in shapes.items()}
        return tensors, file.metadata() or {}
