"""Drop-in replacements for torch.nn's recurrent layers and cells.

Each gives the package as its module, since that name is written into users' pickles.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import is_
from typing import Any, ClassVar, NoReturn

import torch
from torch import Tensor, float32, is_autocast_enabled, is_grad_enabled
from torch.compiler import is_compiling, is_exporting
from torch.jit import is_tracing  # type: ignore[attr-defined]
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import PackedSequence

import rnnops
from rnnops.arrays import Array
from rnnops.errors import UnsupportedError
from rnnops.formats.torch import assemble, assemble_cell, cell_parameter_names
from rnnops.torch.arguments import RunBatch, States, run_step
from rnnops.torch.fingerprint import Fingerprint
from rnnops.torch.fused import FusedLayer, clear_options, is_recorded
from rnnops.torch.kernels import Settings
from rnnops.torch.replay import replayed
from rnnops.torch.shortcut import PLAIN_TYPES, Layout

# On the CPU, the long way has a fixed cost, and gains on torch.nn with every step.
_FEWEST_STEPS = {"LSTM": 6, "GRU": 6, "RNN_TANH": 12, "RNN_RELU": 12}
_WIDE = 128  # units from which a layer's time goes on its weights, more than on fixed costs
_FEWEST_ENTRIES_TO_WIDEN = 64  # steps times rows, to repay making float32 of bfloat16 weights

_SERVED = {
    "cpu": (torch.float32, torch.bfloat16),
    "cuda": (torch.float32, torch.bfloat16, torch.float16),
}
# How torch.nn refuses a bad argument. The long way then names the fault, as for a larger call.
_REFUSALS = (RuntimeError, ValueError, TypeError, AttributeError, IndexError, AssertionError)


class DropIn(FusedLayer):
    """Replaces the computation, and inherits everything about the parameters.

    Without an `impl`, it leaves to torch.nn what the kernels cannot do, or would do slower.
    """

    _stock: ClassVar[type[torch.nn.Module]]
    mode: str
    hidden_size: int
    proj_size: int

    def forward(self, input: Any, hx: Any = None) -> Any:
        if self.impl is None:
            if is_compiling():
                if self.precision is None or is_exporting():
                    return self._stock.forward(self, input, hx)
            elif (
                is_grad_enabled()
                or not (type(input) is Tensor and input.dtype is float32 and input.is_cpu)
            ) and self._leaves_at_once(input):
                try:
                    return self._stock.forward(self, input, hx)
                except _REFUSALS:
                    pass
        return self._forward(input, hx)

    def _leaves_at_once(self, input: Any) -> bool:
        """The usual cases of `_by_choice`, told early enough to add nothing to torch.nn's time."""
        weight = next(iter(self._parameters.values()), None)
        if weight is None or self.precision is not None:
            return False
        trains = is_grad_enabled() and (
            weight.requires_grad or getattr(input, "requires_grad", False)
        )
        if not self._has_steps:
            return trains or weight.dtype is not float32 or not weight.is_cpu
        if weight.dtype is torch.float64:
            return True
        # Padding costs more than a few steps of the simplest cell.
        return (
            (trains or (type(input) is PackedSequence and self.mode.startswith("RNN")))
            and not is_tracing()  # type: ignore[no-untyped-call]  # sizes are tensors there
            and self._is_brief(input, trains)
            and weight.is_cpu
            and not is_autocast_enabled("cpu")
        )

    def _is_brief(self, input: Any, trains: bool) -> bool:
        raise NotImplementedError

    def _wastes_gradients(self, weights: Sequence[Tensor]) -> bool:
        """The kernels compute the weights' gradients even if only the inputs' are wanted."""
        is_wanted = any(each.requires_grad for each in weights)
        return not is_wanted and self.hidden_size >= _WIDE and not self._is_onednn

    @property
    def _is_onednn(self) -> bool:
        """Then torch.nn, too, packs the weights in each call and computes all gradients."""
        return self.mode == "LSTM" and not self.proj_size

    def _by_choice(self, input: Any, hx: Any, tensors: Sequence[Any]) -> Any:
        if self.impl is not None or self.precision is not None:
            return None
        x, _, _, *weights = tensors
        dtype, device = weights[0].dtype, weights[0].device.type
        trains, casts = is_recorded(tensors) or self._drops(), is_autocast_enabled(device)
        widens = device == "cpu" and dtype is not float32
        if (
            dtype not in _SERVED[device]
            or (trains and widens)
            or type(x) not in PLAIN_TYPES  # the results should be of its class
            or (not self._has_steps and (casts or device == "cuda"))
        ):
            return self._stock.forward(self, input, hx)
        # Under autocast the two ways give different types, so size must not choose between them.
        if device == "cpu" and not casts:
            packs = not (self.frozen and Fingerprint.suits(weights))
            is_small = x.numel() < _FEWEST_ENTRIES_TO_WIDEN * self.input_size
            if (
                self._is_brief(input, trains)
                or (widens and packs and is_small)
                or (trains and self._wastes_gradients(weights))
            ):
                with suppress(*_REFUSALS):
                    return self._stock.forward(self, input, hx)
        return None

    def _hand_over(self, obstacle: str, input: Any, hx: Any) -> Any:
        if self.impl is not None:
            self._refuse(obstacle)
        return self._stock.forward(self, input, hx)

    def _replay(
        self,
        settings: Settings,
        lengths: Array | None,
        seed: int | None,
        obstacle: str,
        tensors: Sequence[Tensor | None],
    ) -> Sequence[Tensor]:
        if self.impl is not None:
            self._refuse(obstacle)
        return replayed(self, settings, lengths, seed, tensors)

    def _refuse(self, obstacle: str) -> NoReturn:
        raise UnsupportedError(
            f"impl is {getattr(self.impl, 'name', self.impl)!r}, and no kernel works with "
            f"{obstacle}. Without an impl, the layer hands such a call to torch.nn"
        )

    def __prepare_scriptable__(self) -> torch.nn.Module:
        if self.impl is not None:
            self._refuse("torch.jit.script")
        twin: Any = object.__new__(type(self))
        vars(twin).update(vars(self))
        if not restore(twin):
            raise UnsupportedError(
                f"{type(self).__name__} is a subclass of a layer of rnnops.torch, and cannot be "
                "scripted. Load the state dict into a model made of torch.nn's layers"
            )
        warnings.warn(
            "torch.jit.script compiles torch.nn's layers, and also leaves them in the model that "
            "it was given. To go on with the fused kernels in that model, convert it again",
            stacklevel=1,
        )
        return twin  # type: ignore[no-any-return]

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "qconfig":  # quantisers set it on every module, then pass over unknown classes
            warnings.warn(
                f"PyTorch does not quantise an rnnops.torch.{self._stock.__name__}. Call "
                'rnnops.torch.revert(model) first, or convert it with precision="int8"',
                stacklevel=1,
            )
        super().__setattr__(name, value)


class _SequenceDropIn(DropIn):
    _flat_weights: list[Any]

    def _weights_have_changed(self) -> bool:
        """torch.nn asks this in each call. The quick answer pays for the choice to hand it one."""
        own, flat = map(self._parameters.get, self._flat_weights_names), self._flat_weights
        if not is_compiling() and all(map(is_, own, flat)):
            return False
        return super()._weights_have_changed()  # type: ignore[misc, no-any-return]

    def _is_brief(self, input: Any, trains: bool) -> bool:
        if trains and self.hidden_size >= _WIDE and type(input) is Tensor and self._is_onednn:
            return False
        if isinstance(input, PackedSequence):
            steps = len(input.batch_sizes)
        elif type(input) in PLAIN_TYPES and len(shape := input.shape) > 1:
            steps = shape[self.batch_first and len(shape) == 3]
        else:
            return False
        return steps < _FEWEST_STEPS[self.mode]

    def _assemble_rnn(self, arrays: Iterator[Array], dropout: float) -> rnnops.RNN:
        return assemble(self, arrays, dropout)


class _CellDropIn(DropIn):
    _has_steps = False
    num_layers, bidirectional, batch_first, dropout, proj_size = 1, False, False, 0.0, 0

    def _is_brief(self, input: Any, trains: bool) -> bool:
        return True

    @property
    def _flat_weights_names(self) -> Sequence[str]:  # type: ignore[override]
        return cell_parameter_names(self)

    def _assemble_rnn(self, arrays: Iterator[Array], dropout: float) -> rnnops.RNN:
        return assemble_cell(self, arrays)

    def _layout_of(self, shape: torch.Size, batch_first: bool) -> Layout | None:
        if len(shape) not in (1, 2):
            return None
        return Layout(1, shape[:-1].numel(), tuple(shape[:-1]), None)

    def _run_as_called(self, run: RunBatch, input: Any, states: States) -> Sequence[Any]:
        return run_step(run, input, states, self.input_size)


class LSTM(_SequenceDropIn, torch.nn.LSTM):
    """`torch.nn.LSTM`, with the keyword arguments of `convert` besides."""

    __module__ = "rnnops.torch"
    _stock, _has_cell_state = torch.nn.LSTM, True


class GRU(_SequenceDropIn, torch.nn.GRU):
    """`torch.nn.GRU`, with the keyword arguments of `convert` besides."""

    __module__ = "rnnops.torch"
    _stock, _has_cell_state = torch.nn.GRU, False


class RNN(_SequenceDropIn, torch.nn.RNN):
    """`torch.nn.RNN`, with the keyword arguments of `convert` besides."""

    __module__ = "rnnops.torch"
    _stock, _has_cell_state = torch.nn.RNN, False


class LSTMCell(_CellDropIn, torch.nn.LSTMCell):
    """`torch.nn.LSTMCell`, with the keyword arguments of `convert` besides."""

    __module__ = "rnnops.torch"
    _stock, _has_cell_state, mode = torch.nn.LSTMCell, True, "LSTM"


class GRUCell(_CellDropIn, torch.nn.GRUCell):
    """`torch.nn.GRUCell`, with the keyword arguments of `convert` besides."""

    __module__ = "rnnops.torch"
    _stock, _has_cell_state, mode = torch.nn.GRUCell, False, "GRU"


class RNNCell(_CellDropIn, torch.nn.RNNCell):
    """`torch.nn.RNNCell`, with the keyword arguments of `convert` besides."""

    __module__ = "rnnops.torch"
    _stock, _has_cell_state = torch.nn.RNNCell, False

    @property
    def mode(self) -> str:  # type: ignore[override]
        return f"RNN_{self.nonlinearity.upper()}"


_REPLACEMENTS: dict[type, type] = {
    each._stock: each for each in (LSTM, GRU, RNN, LSTMCell, GRUCell, RNNCell)
}
_ORIGINALS = {ours: stock for stock, ours in _REPLACEMENTS.items()}


def replace(module: torch.nn.Module) -> bool:
    """Make it one of these, if it is of one of torch.nn's own classes. It then needs options."""
    return _change_class(module, _REPLACEMENTS)


def restore(module: torch.nn.Module) -> bool:
    """Make it torch.nn's again, if it is of one of these very classes."""
    if not _change_class(module, _ORIGINALS):
        return False
    clear_options(module)
    if isinstance(module, torch.nn.RNNBase):
        module.flatten_parameters()
    return True


def _change_class(module: torch.nn.Module, table: dict[type, type]) -> bool:
    kind, plain = type(module), parametrize.type_before_parametrizations(module)
    if new := table.get(plain):
        # A parametrised module has a class of its own, made over the plain one.
        module.__class__ = new if kind is plain else type(kind.__name__, (new,), {**vars(kind)})
    return bool(new)
