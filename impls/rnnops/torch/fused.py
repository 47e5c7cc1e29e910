"""What all the layers share: their options, and the choice of a way for each call."""

import os
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, ClassVar, NoReturn
from weakref import WeakKeyDictionary

import torch
from torch import (
    Tensor,
    get_num_threads,
    is_autocast_enabled,
    is_grad_enabled,
    is_inference_mode_enabled,
)
from torch.nn.utils.rnn import PackedSequence

import rnnops
from rnnops.arrays import Array
from rnnops.compiled import check_options
from rnnops.cpu import FusedCPU
from rnnops.cpu.layer import FusedStack
from rnnops.errors import InputError, InputTypeError
from rnnops.implementation import Implementation, Precision, device_of
from rnnops.registry import find
from rnnops.torch.arguments import (
    RunBatch,
    States,
    initial_states,
    matched,
    run_packed,
    run_sequence,
)
from rnnops.torch.autograd import KernelCall, Recurrence
from rnnops.torch.exchange import DEVICES, exchange_for
from rnnops.torch.fingerprint import Fingerprint
from rnnops.torch.interception import (
    hidden_by,
    intercepted_by,
    may_have_tangents,
    outside_torch_compile,
)
from rnnops.torch.kernels import Kernels, Settings
from rnnops.torch.shortcut import Layout, Shortcut, is_plain

OPTIONS = ("impl", "precision", "threads", "frozen")
_SETTINGS = {*OPTIONS, "batch_first", "mode", "nonlinearity", "bias"}  # that a shortcut is made for

_PRECISIONS: dict[torch.dtype, Precision] = {
    torch.float64: "float64",
    torch.float32: "float32",
    torch.bfloat16: "bfloat16",
    torch.float16: "float16",
}


class _Kept(Kernels):
    shortcut: Shortcut | None = None


# Kept out of the layers, so that no copy or pickle of one carries it.
_KEPT: WeakKeyDictionary[torch.nn.Module, _Kept] = WeakKeyDictionary()
os.register_at_fork(after_in_child=_KEPT.clear)  # shortcuts hold the parent's OpenMP threads


class FusedLayer(torch.nn.Module):
    """The computation. A subclass has the parameters, and says which RNN they make."""

    _has_steps: ClassVar[bool] = True  # or else a call is one step, and gives only the state
    _has_cell_state: bool
    _flat_weights_names: list[str]  # by layer, then direction, then in the order of `Weights`
    input_size: int
    num_layers: int
    bidirectional: bool
    batch_first: bool
    dropout: float

    impl: str | Implementation | None
    precision: Precision | None
    threads: int | None
    frozen: bool = False

    def __init__(
        self,
        *args: Any,
        impl: str | Implementation | None = None,
        precision: Precision | None = None,
        threads: int | None = None,
        frozen: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        set_options(self, checked_options(impl, precision, threads, frozen))

    def _assemble_rnn(self, arrays: Iterator[Array], dropout: float) -> rnnops.RNN:
        """The RNN with these arrays for weights, which are in the order of the parameters."""
        raise NotImplementedError

    def _refuse(self, obstacle: str) -> NoReturn:
        raise NotImplementedError

    def _hand_over(self, obstacle: str, input: Any, hx: Any) -> Any:
        """The results of a call that no kernel can serve."""
        self._refuse(obstacle)

    def _replay(
        self,
        settings: Settings,
        lengths: Array | None,
        seed: int | None,
        obstacle: str,
        tensors: Sequence[Tensor | None],
    ) -> Sequence[Tensor]:
        """The outputs of an earlier call again, for a backward pass that no kernel can serve."""
        self._refuse(obstacle)

    def _by_choice(self, input: Any, hx: Any, tensors: Sequence[Any]) -> Any:
        """The results, if there is a better way to them than the long one. Otherwise None."""

    def flatten_parameters(self) -> None:
        """Nothing to do: only cuDNN wants the parameters in one block."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SETTINGS:
            _KEPT.pop(self, None)
        super().__setattr__(name, value)

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        _KEPT.pop(self, None)  # or they would keep the memory that the parameters are leaving
        return super()._apply(fn, recurse)  # type: ignore[no-untyped-call]

    def _load_from_state_dict(self, *arguments: Any) -> None:
        _KEPT.pop(self, None)  # a sharded layer's weights get no new version from it
        super()._load_from_state_dict(*arguments)

    def __prepare_scriptable__(self) -> torch.nn.Module:
        """`torch.jit.script` calls this on every module of a model, before it compiles any."""
        self._refuse("torch.jit.script")

    def extra_repr(self) -> str:
        options = {name: getattr(self, name) for name in OPTIONS}
        chosen = (f", {name}={value!r}" for name, value in options.items() if value)
        return super().extra_repr() + "".join(chosen)

    def forward(self, input: Any, hx: Any = None) -> Any:
        return self._forward(input, hx)

    @outside_torch_compile
    def _forward(self, input: Any, hx: Any) -> Any:
        if obstacle := intercepted_by():
            return self._hand_over(obstacle, input, hx)
        h0, c0 = states = initial_states(hx, self._has_cell_state)
        # By name, since weight_norm, pruning and functional_call replace them. getattr would find
        # a parameter too, but takes ten times as long.
        own: Any = self._parameters
        names = self._flat_weights_names
        weights = [own[name] if name in own else getattr(self, name) for name in names]
        x = input.data if type(input) is PackedSequence and self._has_steps else input
        if (
            is_plain(x)
            and not (self.dropout and self._drops())
            and (self._has_steps or not is_autocast_enabled("cpu"))
            and (
                is_inference_mode_enabled()
                or not (may_have_tangents(x) or is_recorded((*weights, x, h0, c0)))
            )
            and (shortcut := self._shortcut(weights))
        ):
            try:
                if x is not input:
                    return shortcut.run_packed(self, input, states, weights)
                if (results := shortcut.run(self, x, h0, c0, weights)) is not None:
                    return results
            except RuntimeError:  # a sparse or nested tensor has no address, or no shape
                pass
        return self._the_long_way(input, hx, states, weights)

    def _drops(self) -> bool:
        return self.training and self.dropout > 0 and self.num_layers > 1

    def _shortcut(self, weights: list[Tensor]) -> Shortcut | None:
        kept = _KEPT.get(self) or _KEPT.setdefault(self, _Kept())
        known = kept.shortcut
        if (
            known
            and known.torch_threads == get_num_threads()
            and (not known.fingerprint or known.fingerprint.matches(weights))
        ):
            return known
        kept.shortcut = None
        if not weights or not all(map(is_plain, weights)) or hidden_by(weights):
            return None
        settings = self._settings(weights[0], self.batch_first)
        if not isinstance(settings.implementation, FusedCPU):
            return None
        with exchange_for("cpu").stream(weights[0].device):
            if self.frozen and Fingerprint.suits(weights):
                compiled, fingerprint = kept.frozen(self._assemble_rnn, settings, weights)
            else:
                compiled, fingerprint = kept.current(self._assemble_rnn, settings, weights), None
        if isinstance(compiled.kernel, FusedStack):  # RNNOPS_CHECK wraps it
            kept.shortcut = Shortcut(compiled, weights, fingerprint)
        return kept.shortcut

    def _layout_of(self, shape: torch.Size, batch_first: bool) -> Layout | None:
        passes = self.num_layers * (1 + self.bidirectional)
        if len(shape) == 2:
            return Layout(shape[0], 1, (passes,), (shape[0],))
        if len(shape) != 3:
            return None
        steps, batch = (shape[1], shape[0]) if batch_first else shape[:2]
        if batch_first and steps > 1 and batch > 1:
            return Layout(steps, batch, (passes, batch), (steps, batch), transposed=True)
        return Layout(steps, batch, (passes, batch), tuple(shape[:2]))

    def _the_long_way(self, input: Any, hx: Any, states: States, weights: list[Tensor]) -> Any:
        x = input.data if self._has_steps and isinstance(input, PackedSequence) else input
        if not isinstance(x, Tensor):
            expected = "a Tensor or a PackedSequence" if self._has_steps else "a Tensor"
            raise InputTypeError(f"input is a {type(input).__name__}; expected {expected}")
        tensors = [x, *states, *weights]
        if obstacle := hidden_by(tensors):
            return self._hand_over(obstacle, input, hx)
        if (device := (weights or [x])[0].device.type) not in DEVICES:
            return self._hand_over(f"the {device} device", input, hx)
        if (results := self._by_choice(input, hx, tensors)) is not None:
            return results
        y, *last = self._run_as_called(partial(self._run, weights), input, states)
        state = tuple(last) if self._has_cell_state else last[0]
        return (y, state) if self._has_steps else state

    def _run_as_called(self, run: RunBatch, input: Any, states: States) -> Sequence[Any]:
        if isinstance(input, PackedSequence):
            return run_packed(run, input, states)
        return run_sequence(run, input, states, self.batch_first)

    def _run(
        self, weights: list[Tensor], x: Tensor, states: States, lengths: Any, batch_first: bool
    ) -> Sequence[Tensor]:
        # A layer over projected input may have no weights.
        first, name = (weights[0], self._flat_weights_names[0]) if weights else (x, "input")
        tensors = matched([x, *states, *weights], first, name)
        recorded, settings = is_recorded(tensors), self._settings(first, batch_first)
        seed = int(torch.randint(2**62, (), device="cpu")) if self._drops() else None
        keeps = self.frozen and not recorded and seed is None and Fingerprint.suits(tensors[3:])
        call = KernelCall(
            partial(self._compile, settings, keeps),
            partial(self._replay, settings, lengths, seed),
            *(exchange_for(settings.device_type), lengths, seed),
        )
        if not recorded:
            return call.forward(*tensors)
        tensors[0] = _in_kernel_order(tensors[0], batch_first)
        return Recurrence.apply(call, *tensors)  # type: ignore[no-untyped-call, no-any-return]

    def _compile(
        self, settings: Settings, keeps: bool, weights: Sequence[Tensor]
    ) -> rnnops.CompiledRNN:
        kept = _KEPT.get(self) or _KEPT.setdefault(self, _Kept())
        if keeps:
            return kept.frozen(self._assemble_rnn, settings, weights)[0]
        return kept.current(self._assemble_rnn, settings, weights)

    def _settings(self, like: Tensor, batch_first: bool) -> Settings:
        implementation = find(self.impl or ("cuda" if like.is_cuda else "native"))
        if like.is_cuda and device_of(implementation) != "cuda":
            raise InputError(
                f"impl is {implementation.name!r}, which runs on the CPU, but the layer is on "
                f'{like.device}; expected "cuda" or "reference-gpu"'
            )
        precision = self.precision or _PRECISIONS.get(like.dtype)
        if precision is None:
            raise InputTypeError(f"the parameters have type {like.dtype}; expected a floating type")
        threads = get_num_threads() if self.threads is None else self.threads
        return Settings(
            *(implementation, precision, threads, batch_first),
            *(self.dropout, like.device.type),
        )


def checked_options(
    impl: str | Implementation | None,
    precision: Precision | None,
    threads: int | None,
    frozen: bool,
) -> dict[str, Any]:
    """At once, since calls that go to torch.nn would hide a fault for any length of time."""
    check_options("float32" if precision is None else precision, threads)
    if impl is not None:
        find(impl)
    return {"impl": impl, "precision": precision, "threads": threads, "frozen": frozen}


def set_options(layer: FusedLayer, options: dict[str, Any]) -> None:
    vars(layer).update(options)
    # torch.fx asks the instance. It would trace into a layer from elsewhere, running its hooks.
    vars(layer)["__module__"] = "torch.nn (as far as torch.fx is concerned)"
    _KEPT.pop(layer, None)


def clear_options(layer: torch.nn.Module) -> None:
    for name in (*OPTIONS, "__module__"):
        vars(layer).pop(name, None)
    _KEPT.pop(layer, None)


def is_recorded(tensors: Sequence[Tensor | None]) -> bool:
    return is_grad_enabled() and any(each is not None and each.requires_grad for each in tensors)


def _in_kernel_order(x: Tensor, batch_first: bool) -> Tensor:
    """Where a copy is needed anyway, autograd saves that, and the caller may change x in place."""
    if not batch_first or x.dim() != 3:
        return x.contiguous()
    return (
        x
        if 1 in x.shape[:2] and x.is_contiguous()
        else x.transpose(0, 1).contiguous().transpose(0, 1)
    )
