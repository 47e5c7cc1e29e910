"""Sharing memory and threads between PyTorch and the kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack, to_dlpack  # type: ignore[attr-defined]

from rnnops.arrays import Array
from rnnops.cpu.openmp import lend_threads
from rnnops.errors import import_extra

DEVICES = ("cpu", "cuda")


class Exchange(NamedTuple):
    """How one kind of device shares memory between tensors and arrays."""

    to_array: Callable[[Tensor], Array]
    to_tensor: Callable[[Array], Tensor]
    stream: Callable[[torch.device], AbstractContextManager[Any]]

    def view(self, tensor: Tensor | None) -> Any:
        if tensor is None:
            return None
        tensor = tensor.detach().resolve_neg()
        return self.to_array(tensor.float() if is_copied(tensor) else tensor)


def is_copied(tensor: Tensor) -> bool:
    """Whether its view is a copy after all, since NumPy has no such type."""
    return tensor.dtype is torch.bfloat16 and tensor.is_cpu


@cache
def exchange_for(device_type: str) -> Exchange:
    if device_type == "cpu":
        return Exchange(_to_numpy, torch.from_numpy, _torch_threads)
    cuda = import_extra("rnnops.cuda.exchange", "cuda")
    return Exchange(cuda.to_cupy, cuda.to_torch, cuda.torch_stream)


def _to_numpy(tensor: Tensor) -> Array:
    """`Tensor.numpy` alone fixes the size of the storage for good, which breaks sharding."""
    return from_dlpack(to_dlpack(tensor)).numpy()


def _torch_threads(device: torch.device) -> AbstractContextManager[None]:
    return lend_threads(torch._C.__file__, torch.get_num_threads())
