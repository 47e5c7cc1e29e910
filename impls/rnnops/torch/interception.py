"""The ways in which PyTorch watches or transforms operations, and would miss a kernel's work.

The private names here have no public equals.
"""

import sys
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch.autograd.forward_ad import unpack_dual
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.utils._python_dispatch import is_in_torch_dispatch_mode

Function = TypeVar("Function", bound=Callable[..., Any])

_PLAIN_DISPATCH = Tensor.__torch_dispatch__


def intercepted_by() -> str | None:
    """What is intercepting all operations now, if anything is."""
    if is_tracing():  # type: ignore[no-untyped-call]
        return "torch.jit.trace"
    if is_in_torch_dispatch_mode():
        return "a dispatch mode, such as torch.export, fake tensors or the FLOP counter"
    if _are_functorch_transforms_active():
        return "a transform of torch.func"
    return None


def may_have_tangents(any_tensor: Tensor) -> bool:
    """Outside forward mode, there is nothing to unpack, and the tensor itself comes back."""
    return unpack_dual(any_tensor).primal is not any_tensor  # type: ignore[no-untyped-call]


def hidden_by(tensors: Iterable[Tensor | None]) -> str | None:
    """What makes one of these more, or less, than values in memory."""
    for tensor in tensors:
        if tensor is None:
            continue
        if type(tensor).__torch_dispatch__ is not _PLAIN_DISPATCH:
            return f"a {type(tensor).__name__}"
        if not _has_memory(tensor):
            return "a tensor that is meta, sparse or batched, or has no memory"
        if unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
            return "forward-mode differentiation"
    return None


def _has_memory(tensor: Tensor) -> bool:
    try:
        return not tensor.is_meta and bool(tensor.data_ptr() or not tensor.numel())
    except RuntimeError:
        return False


def outside_torch_compile(function: Function) -> Function:
    """`torch.compiler.disable`, without the second or more that importing the compiler takes."""
    compiler: Any = torch.compiler
    disabled: list[Function] = []
    reason = "rnnops.torch runs its own kernels here, which no graph can hold"

    @wraps(function)
    def call(*args: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*args)
        if not disabled:
            disabled.append(compiler.disable(function, reason=reason))
        return disabled[0](*args)

    return cast(Function, call)
