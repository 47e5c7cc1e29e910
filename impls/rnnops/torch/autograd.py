"""A compiled RNN as one node of PyTorch's autograd graph, on the tensors' own memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rnnops.arrays import Array
from rnnops.compiled import CompiledRNN, Pullback
from rnnops.driver import Stack
from rnnops.errors import UnsupportedError
from rnnops.implementation import Outputs
from rnnops.torch.exchange import Exchange
from rnnops.torch.interception import hidden_by, intercepted_by, outside_torch_compile


class Tape(NamedTuple):
    pullback: Pullback
    places: list[int]  # of the tensors that it reads
    # With its version. The built-in kernels do not read y again, but another's pullback may.
    y: tuple[Tensor, int] | None

    def is_valid_for(self, tensors: Sequence[Tensor | None]) -> bool:
        """Sharding moves the weights' memory without a new version."""
        return self.places == _places(tensors) and not (self.y and self.y[0]._version != self.y[1])


@dataclass(slots=True)
class KernelCall:
    """All of one call but its tensors, which are x, h0, c0 and the weights."""

    compile: Callable[[Sequence[Tensor]], CompiledRNN]  # it packs the weights that it is given
    # The outputs by PyTorch's own operations. It is told why, to raise if it may not give them.
    replay: Callable[[str, Sequence[Tensor | None]], Sequence[Tensor]]
    exchange: Exchange
    lengths: Array | None
    dropout_seed: int | None

    def forward(
        self, x: Tensor, h0: Tensor | None, c0: Tensor | None, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        """y and the final states, with no record kept."""
        if self.dropout_seed is not None:  # only the training pass drops
            return self.record(False, x, h0, c0, *weights)[0]
        view = self.exchange.view
        with self.exchange.stream(x.device):
            outputs = self.compile(weights)(view(x), view(h0), view(c0), self.lengths)
            return self._tensors(outputs, x.dtype)

    def record(
        self, need_dx: bool, x: Tensor, h0: Tensor | None, c0: Tensor | None, *weights: Tensor
    ) -> tuple[tuple[Tensor, ...], Tape]:
        view = self.exchange.view
        with self.exchange.stream(x.device):
            compiled = self.compile(weights)
            try:
                outputs, pullback = compiled.vjp(
                    view(x), view(h0), view(c0), self.lengths, self.dropout_seed, need_dx
                )
            except UnsupportedError as error:
                raise UnsupportedError(
                    f"{error}. To infer, call eval() and run the layer under torch.no_grad()"
                ) from None
            y, *_ = tensors = self._tensors(outputs, x.dtype)
        watched = None if isinstance(compiled.kernel, Stack) else (y.detach(), _version_of(y))
        return tensors, Tape(pullback, _places((x, h0, c0, *weights)), watched)

    def _tensors(self, outputs: Outputs, dtype: torch.dtype) -> tuple[Tensor, ...]:
        tensors = (self.exchange.to_tensor(each) for each in outputs if each is not None)
        return tuple(each if each.dtype is dtype else each.to(dtype) for each in tensors)


class Recurrence(torch.autograd.Function):
    """Takes a `KernelCall`, x, h0, c0 and the weights; gives y and the final states."""

    @staticmethod
    def forward(ctx: Any, call: KernelCall, *tensors: Any) -> tuple[Tensor, ...]:
        outputs, tape = call.record(ctx.needs_input_grad[1], *tensors)
        # The tape rides on a saved tensor, so autograd frees it along with the others.
        # It reads the inputs in place: saving them makes autograd refuse a changed one.
        carrier: Any = torch.empty(0, device="cpu")
        carrier.tape = tape
        ctx.save_for_backward(carrier, *tensors)
        ctx.call, ctx.y_shape = call, outputs[0].shape
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    @outside_torch_compile
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        carrier, *tensors = ctx.saved_tensors
        call, wanted = ctx.call, ctx.needs_input_grad[1:]
        second_order = (
            "a second derivative (create_graph=True)" if torch.is_grad_enabled() else None
        )
        if obstacle := second_order or intercepted_by() or hidden_by(upstream):
            return None, *_by_replay(call, obstacle, tensors, wanted, upstream)
        tape = getattr(carrier, "tape", None)  # checkpointing and offloading give back bare tensors
        if tape is None or not tape.is_valid_for(tensors):
            tape = call.record(wanted[0], *tensors)[1]
        exchange, x = call.exchange, tensors[0]
        dy, *dstates = upstream
        with exchange.stream(x.device):
            if dy is None:
                dy = x.new_zeros(ctx.y_shape)
            *arrays, by_layer = tape.pullback(exchange.view(dy), *map(exchange.view, dstates))
            for layer in by_layer:
                for each in layer:
                    arrays += each.arrays().values()
            pairs = zip(arrays, wanted, strict=True)
            gradients = [exchange.to_tensor(array) if needed else None for array, needed in pairs]
            return None, *_unshared(gradients)


def _by_replay(
    call: KernelCall,
    obstacle: str,
    tensors: Sequence[Tensor | None],
    wanted: Sequence[bool],
    upstream: Sequence[Tensor | None],
) -> list[Tensor | None]:
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Through views, since h0 may itself depend on the weights, and weights may be tied.
        inputs: list[Any] = [None if each is None else each.view_as(each) for each in tensors]
        outputs = call.replay(obstacle, inputs)
    used = [(y, dy) for y, dy in zip(outputs, upstream, strict=True) if dy is not None]
    if not used:
        return [None] * len(tensors)
    found = iter(
        torch.autograd.grad(
            [y for y, _ in used],
            [each for each, needed in zip(inputs, wanted, strict=True) if needed],
            [dy for _, dy in used],
            create_graph=create_graph,
            allow_unused=True,
        )
    )
    return [next(found) if needed else None for needed in wanted]


def _version_of(tensor: Tensor) -> int:
    return 0 if tensor.is_inference() else tensor._version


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
