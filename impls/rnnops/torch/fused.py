"""What all the layers share: torch.nn's call conventions, over a compiled RNN."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn, cast
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn.utils.rnn import PackedSequence

import rnnops
from rnnops.arrays import Array
from rnnops.errors import InputError, InputTypeError, UnsupportedError
from rnnops.implementation import Implementation, Precision, ReloadableKernel, device_of
from rnnops.registry import find
from rnnops.torch.autograd import Call, Exchange, Recurrence, exchange_for, outside_torch_compile

States = list[Tensor | None]  # h0 and c0

_PRECISIONS: dict[torch.dtype, Precision] = {
    torch.float64: "float64",
    torch.float32: "float32",
    torch.bfloat16: "bfloat16",
    torch.float16: "float16",
}


@dataclass(slots=True)
class _Views:
    """A layer's checked RNN. It holds views and no values, so it cannot go stale."""

    places: object  # where the parameters lay
    rnn: rnnops.RNN
    # A ReloadableKernel, with its settings. That costs less than a new one.
    reusable: tuple[object, rnnops.CompiledRNN] | None = None

    def compile(
        self, implementation: Implementation, precision: Precision, threads: int, batch_first: bool
    ) -> rnnops.CompiledRNN:
        settings, reusable = (implementation, precision, threads, batch_first), self.reusable
        if reusable and reusable[0] == settings:
            cast(ReloadableKernel, reusable[1].kernel).reload_weights()
            return reusable[1]
        compiled = rnnops.compile(
            self.rnn, implementation, precision, threads, batch_first=batch_first, borrow=True
        )
        if compiled.rnn is self.rnn and hasattr(compiled.kernel, "reload_weights"):
            self.reusable = settings, compiled
        return compiled


# Kept out of the layers, so that no copy or pickle of one carries it.
_VIEWS: WeakKeyDictionary[torch.nn.Module, _Views] = WeakKeyDictionary()


class FusedLayer(torch.nn.Module):
    """The computation. A subclass has the parameters, and says which RNN they make."""

    _HOW_TO_EXPORT: str
    _flat_weights_names: list[str]  # by layer, then direction, then in the order of `Weights`
    num_layers: int
    batch_first: bool
    dropout: float

    def __init__(
        self,
        *args: Any,
        impl: str | Implementation | None = None,
        precision: Precision | None = None,
        threads: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self.impl, self.precision, self.threads = impl, precision, threads

    @property
    def _has_cell_state(self) -> bool:
        raise NotImplementedError

    def _assemble_rnn(self, arrays: Iterator[Array], dropout: float) -> rnnops.RNN:
        """The RNN with these arrays for weights, which are in the order of the parameters."""
        raise NotImplementedError

    def flatten_parameters(self) -> None:
        """Nothing to do: only cuDNN wants the parameters in one block."""

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        _VIEWS.pop(self, None)  # or they would keep the memory that the parameters are leaving
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def __prepare_scriptable__(self) -> NoReturn:
        """`torch.jit.script` calls this on every module of a model, before it compiles any."""
        raise UnsupportedError(f"rnnops.torch cannot be scripted; {self._HOW_TO_EXPORT}")

    def extra_repr(self) -> str:
        options = {name: getattr(self, name) for name in ("impl", "precision", "threads")}
        chosen = (f", {name}={value!r}" for name, value in options.items() if value is not None)
        return super().extra_repr() + "".join(chosen)

    @outside_torch_compile
    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        y: Tensor | PackedSequence
        states = self._initial_states(hx)
        if isinstance(input, PackedSequence):
            y, last = self._run_packed(input, states)
        elif not isinstance(input, Tensor):
            raise InputTypeError(
                f"input is a {type(input).__name__}; expected a Tensor or a PackedSequence"
            )
        elif input.dim() == 2:
            y, last = self._run_unbatched(input, states)
        else:
            y, *last = self._run(input, states, None, self.batch_first)
        return y, tuple(last) if self._has_cell_state else last[0]

    def _initial_states(self, hx: Any) -> States:
        if hx is None:
            return [None, None]
        if not self._has_cell_state:
            if isinstance(hx, Tensor):
                return [hx, None]
            raise InputTypeError(f"hx is a {type(hx).__name__}; expected a Tensor or None")
        pair = isinstance(hx, tuple | list) and len(hx) == 2
        if pair and isinstance(hx[0], Tensor) and isinstance(hx[1], Tensor):
            return list(hx)
        raise InputTypeError(f"hx is a {type(hx).__name__}; expected two Tensors (h, c) or None")

    def _run_unbatched(self, x: Tensor, states: States) -> tuple[Tensor, list[Tensor]]:
        for state in states:
            if state is not None and state.dim() != 2:
                raise InputError(
                    f"hx has shape {tuple(state.shape)}; expected 2 dimensions, as the input has"
                )
        states = [None if state is None else state.unsqueeze(1) for state in states]
        y, *last = (each.squeeze(1) for each in self._run(x.unsqueeze(1), states, None, False))
        return y, last

    def _run_packed(
        self, packed: PackedSequence, states: States
    ) -> tuple[PackedSequence, list[Tensor]]:
        """The rows stay sorted by length, so the packed order is that of the valid positions."""
        data, batch_sizes, order, inverse = packed
        steps, batch = len(batch_sizes), int(batch_sizes[0])
        valid = torch.arange(batch, device="cpu") < batch_sizes[:, None]
        positions = valid.flatten().nonzero()[:, 0].to(data.device)
        x = data.new_zeros(steps * batch, *data.shape[1:]).index_copy(0, positions, data)
        if order is not None:  # a state of the wrong shape goes on as it is, to be refused
            states = [
                state[:, order] if state is not None and state.shape[1:2] == (batch,) else state
                for state in states
            ]
        y, *last = self._run(
            x.view(steps, batch, *data.shape[1:]), states, valid.sum(0).numpy(), False
        )
        if inverse is not None:
            last = [state.index_select(1, inverse) for state in last]
        y = y.flatten(0, 1).index_select(0, positions)
        return PackedSequence(y, batch_sizes, order, inverse), last

    def _run(
        self, x: Tensor, states: States, lengths: Any, batch_first: bool
    ) -> tuple[Tensor, ...]:
        if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
            raise UnsupportedError(f"rnnops.torch cannot be traced; {self._HOW_TO_EXPORT}")
        # By name, since weight_norm, pruning and functional_call replace the attributes.
        weights = [getattr(self, name) for name in self._flat_weights_names]
        first = weights[0] if weights else x  # a layer over projected input may have none
        dtype, device = first.dtype, first.device
        exchange = exchange_for(device.type)
        tensors = _matched([x, *states, *weights], dtype, device, self._flat_weights_names)
        through_float32 = dtype is torch.bfloat16 and not first.is_cuda  # NumPy has no such
        if through_float32:
            tensors = [None if each is None else each.float() for each in tensors]
        drops = self.training and self.dropout > 0 and self.num_layers > 1
        seed = int(torch.randint(2**62, (), device="cpu")) if drops else None
        call = Call(self._compiler(dtype, device, batch_first), exchange, lengths, seed)
        # The graph's node also refuses forward-mode tangents, which the plain path would lose.
        recorded = forward_ad._current_level >= 0 or (
            torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors)
        )
        outputs: tuple[Tensor, ...] = (
            Recurrence.apply(call, *tensors) if recorded else call.forward(*tensors)  # type: ignore[no-untyped-call]
        )
        return tuple(each.to(dtype) for each in outputs) if through_float32 else outputs

    def _compiler(
        self, dtype: torch.dtype, device: torch.device, batch_first: bool
    ) -> Callable[[Sequence[Tensor]], rnnops.CompiledRNN]:
        """A function from the weights to a compiled RNN, with this call's settings."""
        on_gpu = device.type == "cuda"
        implementation = find(self.impl or ("cuda" if on_gpu else "native"))
        if on_gpu and device_of(implementation) != "cuda":
            raise InputError(
                f"impl is {implementation.name!r}, which runs on the CPU, but the layer is on "
                f'{device}; expected "cuda" or "reference-gpu"'
            )
        precision = self.precision or _PRECISIONS.get(dtype)
        if precision is None:
            raise InputTypeError(f"the parameters have type {dtype}; expected a floating type")
        threads = torch.get_num_threads() if self.threads is None else self.threads
        exchange, dropout = exchange_for(device.type), self.dropout

        def compile(weights: Sequence[Tensor]) -> rnnops.CompiledRNN:
            views = self._viewed(weights, dropout, exchange)
            try:
                return views.compile(implementation, precision, threads, batch_first)
            except UnsupportedError as error:
                if precision != "float64":
                    raise
                reference = "reference-gpu" if on_gpu else "reference"
                raise UnsupportedError(f'{error}. For float64, pass impl="{reference}"') from None

        return compile

    def _viewed(self, weights: Sequence[Tensor], dropout: float, exchange: Exchange) -> _Views:
        places = dropout, [(w.data_ptr(), w.shape, w.stride(), w.dtype) for w in weights]
        known = _VIEWS.get(self)
        if known is None or known.places != places:
            rnn = self._assemble_rnn((exchange.to_array(w.detach()) for w in weights), dropout)
            known = _VIEWS[self] = _Views(places, rnn)
        return known


def _matched(
    tensors: list[Any], dtype: torch.dtype, device: torch.device, names: list[str]
) -> list[Any]:
    """x, h0, c0 and the weights, all of the type and on the device of the first parameter."""
    first = names[0] if names else "input"
    for index, tensor in enumerate(tensors):
        if tensor is None or (tensor.dtype is dtype and tensor.device == device):
            continue
        name = ("input", "hx", "hx")[index] if index < 3 else "a parameter"
        if tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}; expected {device}, as {first}")
        if not (tensor.is_floating_point() and torch.is_autocast_enabled(device.type)):
            raise InputTypeError(f"{name} has type {tensor.dtype}; expected {dtype}, as {first}")
        tensors[index] = tensor.to(dtype)
    return tensors
