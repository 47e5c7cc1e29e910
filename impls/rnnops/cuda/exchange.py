"""Sharing memory and streams between PyTorch and CuPy. Nothing is copied."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from rnnops.arrays import Array
from rnnops.cuda.availability import import_cupy
from rnnops.errors import UnsupportedError

cupy = import_cupy()
_UNCHANGED = nullcontext()


# Both libraries work on one stream, so bare capsules will do, without the protocol's handshake.
def to_cupy(tensor: torch.Tensor) -> Array:
    return cupy.from_dlpack(to_dlpack(tensor))  # type: ignore[no-any-return]


def to_torch(array: Array) -> torch.Tensor:
    return from_dlpack(array.__dlpack__(stream=-1))


def torch_stream(device: torch.device) -> AbstractContextManager[Any]:
    """Make the device and PyTorch's current stream on it CuPy's current ones."""
    index = device.index
    # The public current_stream would be a twentieth of a small training step.
    pointer = torch._C._cuda_getCurrentRawStream(index)
    if pointer and cupy.cuda.runtime.streamIsCapturing(pointer):
        raise UnsupportedError("a CUDA graph cannot capture rnnops, whose memory is not PyTorch's")
    if (
        cupy.cuda.runtime.getDevice() == index
        and cupy.cuda.get_current_stream(index).ptr == pointer
    ):
        return _UNCHANGED
    return _switched_to(torch.cuda.current_stream(device))


@contextmanager
def _switched_to(stream: torch.cuda.Stream) -> Iterator[None]:
    with cupy.cuda.Device(stream.device_index), cupy.cuda.Stream.from_external(stream):
        yield
