"""A compiled RNN as one node of PyTorch's autograd graph, on the tensors' own memory."""

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar, cast

import torch
from torch import Tensor

from rnnops.arrays import Array
from rnnops.compiled import CompiledRNN, Pullback
from rnnops.cpu.openmp import lend_threads
from rnnops.errors import UnsupportedError, import_extra
from rnnops.implementation import Outputs

Function = TypeVar("Function", bound=Callable[..., Any])


def outside_torch_compile(function: Function) -> Function:
    """`torch.compiler.disable`, without the second or more that importing the compiler takes."""
    compiler: Any = torch.compiler
    disabled: list[Function] = []

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        if not disabled:
            disabled.append(compiler.disable(function))
        return disabled[0](*args, **kwargs)

    return cast(Function, call)


class Exchange(NamedTuple):
    """How one kind of device shares memory between tensors and arrays. Nothing is copied."""

    to_array: Callable[[Tensor], Array]
    to_tensor: Callable[[Array], Tensor]
    stream: Callable[[torch.device], AbstractContextManager[Any]]

    def view(self, tensor: Tensor | None) -> Array | None:
        return None if tensor is None else self.to_array(tensor.detach())


def _torch_threads(device: torch.device) -> AbstractContextManager[None]:
    return lend_threads(torch._C.__file__, torch.get_num_threads())


@cache
def exchange_for(device_type: str) -> Exchange:
    if device_type == "cpu":
        return Exchange(Tensor.numpy, torch.from_numpy, _torch_threads)
    if device_type != "cuda":
        raise UnsupportedError(f"the tensors are on {device_type}; expected cpu or cuda")
    cuda = import_extra("rnnops.cuda.exchange", "cuda")
    return Exchange(cuda.to_cupy, cuda.to_torch, cuda.torch_stream)


@dataclass(slots=True)
class Call:
    """All of one call but its tensors. `compile` packs the weights that it is given."""

    compile: Callable[[Sequence[Tensor]], CompiledRNN]
    exchange: Exchange
    lengths: Array | None
    dropout_seed: int | None

    def forward(
        self, x: Tensor, h0: Tensor | None, c0: Tensor | None, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        """y and the final states, with no record kept."""
        if self.dropout_seed is not None:  # only the training pass drops
            return self.record(x, h0, c0, *weights)[0]
        view = self.exchange.view
        with self.exchange.stream(x.device):
            outputs = self.compile(weights)(view(x), view(h0), view(c0), self.lengths)
            return self._tensors(outputs, x.dtype)

    def record(
        self, x: Tensor, h0: Tensor | None, c0: Tensor | None, *weights: Tensor
    ) -> tuple[tuple[Tensor, ...], Pullback]:
        view = self.exchange.view
        with self.exchange.stream(x.device):
            outputs, pullback = self.compile(weights).vjp(
                view(x), view(h0), view(c0), self.lengths, self.dropout_seed
            )
            return self._tensors(outputs, x.dtype), pullback

    def _tensors(self, outputs: Outputs, dtype: torch.dtype) -> tuple[Tensor, ...]:
        tensors = (self.exchange.to_tensor(each) for each in outputs if each is not None)
        return tuple(each if each.dtype is dtype else each.to(dtype) for each in tensors)


class Recurrence(torch.autograd.Function):
    """Takes a `Call`, x, h0, c0 and the weights; gives y and the final states."""

    @staticmethod
    def forward(ctx: Any, call: Call, *tensors: Any) -> tuple[Tensor, ...]:
        outputs, pullback = call.record(*tensors)
        # The pullback rides on a saved tensor, so autograd frees the tape along with the others.
        # It reads y and the inputs in place: saving them makes autograd refuse a changed one.
        tape: Any = torch.empty(0, device="cpu")
        tape.pullback = pullback
        ctx.save_for_backward(tape, outputs[0], *tensors)
        ctx.call, ctx.places = call, _places(tensors)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    @outside_torch_compile
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise UnsupportedError(
                "rnnops.torch has no second derivative, so it cannot run with create_graph=True"
            )
        tape, y, *tensors = ctx.saved_tensors
        # Checkpointing and offloading hand back bare tensors, and sharding moves the weights'
        # memory without a new version. The tape is then made again.
        pullback = getattr(tape, "pullback", None)
        if pullback is None or ctx.places != _places(tensors):
            pullback = ctx.call.record(*tensors)[1]
        exchange = ctx.call.exchange
        dy, *dstates = upstream
        with exchange.stream(y.device):
            if dy is None:
                dy = torch.zeros_like(y)
            *arrays, by_layer = pullback(exchange.view(dy), *map(exchange.view, dstates))
            for layer in by_layer:
                for each in layer:
                    arrays += each.arrays().values()
            wanted = zip(arrays, ctx.needs_input_grad[1:], strict=True)
            gradients = [exchange.to_tensor(array) if needed else None for array, needed in wanted]
            return None, *_unshared(gradients)


def _places(tensors: Sequence[Tensor | None]) -> list[int]:
    return [tensor.data_ptr() for tensor in tensors if tensor is not None]


def _unshared(gradients: list[Tensor | None]) -> list[Tensor | None]:
    """A kernel may give one array for both biases, but each `.grad` is later changed in place."""
    seen = set()
    for index, gradient in enumerate(gradients):
        if gradient is not None:
            if gradient.data_ptr() in seen:
                gradients[index] = gradient.clone()
            seen.add(gradient.data_ptr())
    return gradients
