"""Files of named tensors: what `torch.save` writes, and safetensors."""

import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.found import Layers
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
from rnnops.formats.state_dict import Nonlinearity, Tensors, find_layers, tensors_of

PICKLE = b"\x80"  # the first byte of one
SAVE_AGAIN = (
    "Where you trust it, load it and save its weights: torch.save(model.state_dict(), path)"
)

# What training scripts save beside the weights: arguments, paths, scores and random states.
_BYSTANDERS = (
    *("argparse.Namespace", "types.SimpleNamespace", "numpy.dtype", "numpy.ndarray"),
    *("numpy.core.multiarray.scalar", "numpy.core.multiarray._reconstruct"),
    *("numpy._core.multiarray.scalar", "numpy._core.multiarray._reconstruct"),
    *("pathlib.PosixPath", "pathlib._local.PosixPath"),
    *("pathlib.WindowsPath", "pathlib._local.WindowsPath"),
)
_ALLOWING = threading.Lock()  # PyTorch has one list of safe globals for the whole process


class Unread:
    """It stands in for a bystander, so that not even that one's code gets the file's bytes."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def is_safetensors(head: bytes) -> bool:
    return head[4:9] == b"\0\0\0\0{"


def read_tensors(shards: Shards, named: Path, nonlinearity: Nonlinearity) -> Layers:
    """The layers in all of a model's files together. Errors already name the file `named`."""
    tensors: Tensors = {}
    metadata = dict(shards.metadata)
    with ExitStack() as files:
        for path in shards.paths:
            with nullcontext() if path == named else blaming(f"the model's shard {path.name}"):
                own, notes = _open(path, files)
                for name in sorted(own.keys() & tensors.keys()):
                    raise FormatError(f"it holds {name}, as another shard does")
            tensors |= own
            metadata |= notes
        # safetensors stores tied tensors once, and notes which name stands for each other one.
        tensors |= {
            name: tensors[kept]
            for name, kept in metadata.items()
            if isinstance(kept, str) and kept in tensors and name not in tensors
        }
        for name in sorted(shards.places.keys() - tensors.keys()):
            raise FormatError(f"the index puts {name} in {shards.places[name]}, which lacks it")
        return find_layers(tensors, nonlinearity)


def _open(path: Path, files: ExitStack) -> tuple[Tensors, dict[str, str]]:
    """The file's tensors and metadata. They can be read until `files` closes."""
    size, head = inspect(path)
    if is_safetensors(head):
        return _open_safetensors(path, files)
    if head.startswith(ZIP):
        with open_zip(path, size) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
        if "constants.pkl" in names:
            raise FormatError(f"it is TorchScript, whose code is never run. {SAVE_AGAIN}")
        if "data.pkl" not in names:
            raise FormatError("it is a zip, but neither a PyTorch checkpoint nor a .keras file")
    elif not head.startswith(PICKLE):
        raise FormatError("it is neither safetensors nor a PyTorch checkpoint")
    return tensors_of(_unpickled(path)), {}


def _unpickled(path: Path) -> Any:
    torch = import_extra("torch", "torch")
    try:
        with (
            _ALLOWING,
            _stand_ins(torch),
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
        ):
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise FormatError(_why_refused(error)) from None


def _stand_ins(torch: ModuleType) -> Any:
    """What the program itself has allowed stays as it is."""
    allowed = {
        each[1] if isinstance(each, tuple) else f"{each.__module__}.{each.__qualname__}"
        for each in torch.serialization.get_safe_globals()
    }
    return torch.serialization.safe_globals([(Unread, n) for n in _BYSTANDERS if n not in allowed])


def _why_refused(error: Exception) -> str:
    found = re.search(r"GLOBAL (\S+)", str(error))
    if "Unsupported operand 149" in str(error):  # the FRAME that opens protocols 4 and 5
        return (
            f"it is a pickle of protocol 4 or later, which PyTorch cannot read safely. {SAVE_AGAIN}"
        )
    if not found:
        return f"it is not a PyTorch checkpoint, or it is truncated or damaged ({_gist(error)})"
    if found[1] == "torch.ScriptObject":
        return "it holds packed weights, as quantised layers do; load the float model"
    return f"it holds a pickled {found[1][:80]}, and pickled code is never run. {SAVE_AGAIN}"


def _gist(error: Exception) -> str:
    """PyTorch's advice to turn the protection off is left out."""
    cause = first_line(str(error).rpartition("WeightsUnpickler error:")[2] or type(error).__name__)
    return "the pickle is refused" if "weights_only" in cause.lower() else cause.partition(". ")[0]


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
            raise UnreadableLayerError(f"{name} is quantised to {kind}; load the float model")
        return float_copy(name, file.get_tensor(name))

    with checked():
        file = files.enter_context(safetensors.safe_open(path, framework="np"))
        names: list[str] = file.keys()
        return {name: partial(read, name) for name in names}, file.metadata() or {}
