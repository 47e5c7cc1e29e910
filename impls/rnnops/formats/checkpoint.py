"""Files of named tensors: what `torch.save` writes, and safetensors."""

import re
import threading
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

from rnnops.arrays import Array
from rnnops.errors import FormatError, import_extra
from rnnops.formats.reading import first_line, float_copy
from rnnops.formats.state_dict import Nonlinearity, find_layers, from_state_dict
from rnnops.rnn import RNN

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


def read_checkpoint(path: Path, nonlinearity: Nonlinearity) -> dict[str, RNN]:
    torch = import_extra("torch", "torch")
    try:
        with (
            _ALLOWING,
            _stand_ins(torch),
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
        ):
            state = torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise FormatError(_why_refused(error)) from None
    return from_state_dict(state if isinstance(state, dict) else {"": state}, nonlinearity)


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


def read_safetensors(path: Path, nonlinearity: Nonlinearity) -> dict[str, RNN]:
    safetensors = import_extra("safetensors", "safetensors")
    import_extra("ml_dtypes", "safetensors")  # teaches NumPy bfloat16

    def read(name: str) -> Array:
        kind = file.get_slice(name).get_dtype()
        if kind not in ("F64", "F32", "F16", "BF16"):
            raise FormatError(f"{name} is quantised to {kind}; load the float model")
        return float_copy(name, file.get_tensor(name))

    try:
        with safetensors.safe_open(path, framework="np") as file:
            return find_layers(file.keys(), read, nonlinearity)
    except safetensors.SafetensorError as error:
        raise FormatError(
            f"it is a truncated, oversized or damaged safetensors file ({first_line(error)})"
        ) from None
