"""Sharing memory and streams between PyTorch and CuPy. Nothing is copied."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.utils.dlpack import from_dlpack, to_dlpack

from rnnops.arrays import Array
from rnnops.cuda.availability import import_cupy

cupy = import_cupy()


# Both libraries work on one stream, so bare capsules will do, without the protocol's handshake.
def to_cupy(tensor: torch.Tensor) -> Array:
    return cupy.from_dlpack(to_dlpack(tensor))  # type: ignore[no-any-return]


def to_torch(array: Array) -> torch.Tensor:
    return from_dlpack(array.__dlpack__(stream=-1))


def torch_stream(device: torch.device) -> AbstractContextManager[Any]:
    """Make the device and PyTorch's current stream on it CuPy's current ones."""
    stream = torch.cuda.current_stream(device)
    same_device = cupy.cuda.runtime.getDevice() == stream.device_index
    if same_device and cupy.cuda.get_current_stream().ptr == stream.cuda_stream:
        return nullcontext()
    return _switched_to(stream)


@contextmanager
def _switched_to(stream: torch.cuda.Stream) -> Iterator[None]:
    with cupy.cuda.Device(stream.device_index), cupy.cuda.Stream.from_external(stream):
        yield
