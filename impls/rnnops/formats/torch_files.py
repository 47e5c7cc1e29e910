"""What `torch.save` and `torch.jit.save` write. It is read without PyTorch, and runs no code."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import IO, Any
from zipfile import ZipFile

from rnnops.errors import FormatError
from rnnops.formats.packed import Ways
from rnnops.formats.pickles import read_pickle
from rnnops.formats.reading import OtherFormatError, first_line
from rnnops.formats.state_dict import tensors_of
from rnnops.formats.tensors import PARAMETER, Tensor, Tensors
from rnnops.formats.torch_objects import Storage, opened

_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C  # the first pickle of a file that is no zip
_COUNT_BYTES = 8  # before the values of each storage in such a file
# In TorchScript's code, which is only searched. A traced cell splits its gates with the last.
_RECURRENT_CALL = re.compile(rb"\.(quantized_)?(lstm|gru|rnn_tanh|rnn_relu)\w*\(|\.unsafe_chunk\(")
_FROZEN = (
    "its code has a recurrent operator beside tensors without names, as torch.jit.freeze leaves "
    "them. Save the module before it is frozen"
)
_BIG_ENDIAN = "a big-endian machine saved it, and only little-endian files are read"


def tensors_in_zip(archive: ZipFile, direction: Ways) -> Tensors:
    members = {each.filename.partition("/")[2]: each for each in archive.infolist()}
    if "archive_format" in members or "serialized_exported_program.json" in members:
        raise FormatError(
            "it is a program of torch.export, which is not read. Save its weights: "
            "torch.save(torch.export.load(path).state_dict, other_path)"
        )
    if "data.pkl" not in members:
        raise OtherFormatError("it is a zip, but neither a PyTorch checkpoint nor a .keras file")

    @lru_cache(maxsize=1)  # on a GPU, all the weights of a layer share one storage
    def read(name: str) -> bytes:
        if not members[name].CRC:  # PyTorch can be told to compute none
            members[name].CRC = None  # type: ignore[assignment]
        return archive.read(members[name])

    def storage(reference: Any) -> Storage:
        _, kind, key, *_ = reference
        return Storage.of_class(kind, partial(read, f"data/{key}"))

    with _damage_named():
        if "byteorder" in members and read("byteorder") == b"big":
            raise FormatError(_BIG_ENDIAN)
        tensors = tensors_of(read_pickle(io.BytesIO(read("data.pkl")), storage), direction, opened)
        code = [name for name in members if name.startswith("code/") and name.endswith(".py")]
        # Where torch.nn's own layer has its weights, the constants in its code are states.
        if any(map(PARAMETER.search, tensors)):
            code = [name for name in code if not name.startswith("code/__torch__/torch/")]
        if any(b"CONSTANTS." in read(name) and _RECURRENT_CALL.search(read(name)) for name in code):
            tensors |= {
                f"constants.weight_{side}": Tensor.refused(_FROZEN) for side in ("ih", "hh")
            }
    return tensors


def tensors_in_stream(file: IO[bytes], size: int, direction: Ways) -> Tensors:
    """As PyTorch saved before 1.6: five pickles, and then each storage."""
    item_sizes: dict[str, int] = {}
    spans: dict[str, range] = {}

    def read(key: str, skipped: int) -> bytes:
        span = spans[key][skipped * item_sizes[key] :]
        file.seek(span.start)
        return file.read(len(span))

    def storage(reference: Any) -> Any:
        if reference[0] == "module":  # a class, with its source
            return reference[1]
        _, kind, key, _, _, view = reference
        found = Storage.of_class(kind, partial(read, key, view[1] if view else 0))
        item_sizes[key] = found.item_size
        return found

    with _damage_named():
        if read_pickle(file) != _MAGIC_NUMBER:
            raise OtherFormatError(
                "it is a pickle that torch.save did not write, which is not read"
            )
        _version, system = read_pickle(file), read_pickle(file)
        if not system["little_endian"]:
            raise FormatError(_BIG_ENDIAN)
        state = read_pickle(file, storage)
        for key in read_pickle(file):
            count = int.from_bytes(file.read(_COUNT_BYTES), "little")
            spans[key] = range(file.tell(), file.tell() + count * item_sizes[key])
            if spans[key].stop > size:
                raise EOFError(f"it has {size:,} bytes, of {spans[key].stop:,} or more")
            file.seek(spans[key].stop)
        return tensors_of(state, direction, opened)


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except FormatError:
        raise
    except Exception as error:  # a damaged pickle can hold anything in any place
        raise FormatError(
            f"it is not a PyTorch checkpoint, or it is truncated or damaged ({first_line(error)})"
        ) from None
