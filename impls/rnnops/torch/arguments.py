"""torch.nn's ways to call a layer, each turned into one padded batch and back."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from rnnops.arrays import Array
from rnnops.errors import InputError, InputTypeError

States: TypeAlias = Sequence[Tensor | None]  # h0 and c0
# (x, states, lengths, batch_first) -> y and the final states
RunBatch: TypeAlias = Callable[[Tensor, States, Array | None, bool], Sequence[Tensor]]


def initial_states(hx: Any, paired: bool) -> States:
    if hx is None:
        return None, None
    if not paired:
        if isinstance(hx, Tensor):
            return hx, None
        raise InputTypeError(f"hx is a {type(hx).__name__}; expected a Tensor or None")
    is_pair = isinstance(hx, (tuple, list)) and len(hx) == 2
    if is_pair and isinstance(hx[0], Tensor) and isinstance(hx[1], Tensor):
        return hx  # type: ignore[no-any-return]
    raise InputTypeError(f"hx is a {type(hx).__name__}; expected two Tensors (h, c) or None")


def run_sequence(run: RunBatch, x: Tensor, states: States, batch_first: bool) -> Sequence[Tensor]:
    if x.dim() != 2:
        return run(x, states, None, batch_first)
    _require_as_many_axes(states, x)
    states = [None if state is None else state.unsqueeze(1) for state in states]
    return [each.squeeze(1) for each in run(x.unsqueeze(1), states, None, False)]


def run_step(run: RunBatch, x: Tensor, states: States, inputs: int) -> Sequence[Tensor]:
    """As a cell is called: with no axis for steps, nor for layers."""
    if x.dim() not in (1, 2) or x.shape[-1] != inputs:
        raise InputError(
            f"input has shape {tuple(x.shape)}; expected (batch, {inputs}) or ({inputs},)"
        )
    _require_as_many_axes(states, x)
    states = [None if state is None else state.unsqueeze(0) for state in states]
    return [each.squeeze(0) for each in run_sequence(run, x.unsqueeze(0), states, False)]


def run_packed(run: RunBatch, packed: PackedSequence, states: States) -> Sequence[Any]:
    """The rows stay sorted by length, so the packed order is that of the valid positions."""
    data, batch_sizes, order, inverse = packed
    steps, batch = len(sizes := batch_sizes.tolist()), sizes[0]
    valid = np.arange(batch) < np.array(sizes)[:, None]
    is_full = sizes[-1] == batch
    # No kernel reads the padding, so it may repeat the entry before it.
    x = data if is_full else _rows_of(data, valid.cumsum() - 1)
    if order is not None:  # a state of the wrong shape goes on as it is, to be refused
        states = [
            state.index_select(1, order)
            if state is not None and state.shape[1:2] == (batch,)
            else state
            for state in states
        ]
    y, *last = run(x.reshape(steps, batch, *data.shape[1:]), states, valid.sum(0), False)
    if inverse is not None:
        last = [state.index_select(1, inverse) for state in last]
    y = y.flatten(0, 1) if is_full else _rows_of(y.flatten(0, 1), np.flatnonzero(valid))
    return PackedSequence(y, batch_sizes, order, inverse), *last


def matched(tensors: Sequence[Any], first: Tensor, first_name: str) -> list[Any]:
    """x, h0, c0 and the weights, all of the type and on the device of the first parameter."""
    dtype, device, found = first.dtype, first.device, list(tensors)
    for index, tensor in enumerate(tensors):
        if tensor is None or (tensor.dtype is dtype and tensor.device == device):
            continue
        name = ("input", "hx", "hx")[index] if index < 3 else "a parameter"
        if tensor.device != device:
            raise InputError(f"{name} is on {tensor.device}; expected {device}, as {first_name}")
        if not (tensor.is_floating_point() and torch.is_autocast_enabled(device.type)):
            raise InputTypeError(
                f"{name} has type {tensor.dtype}; expected {dtype}, as {first_name}"
            )
        found[index] = tensor.to(dtype)
    return found


def _rows_of(matrix: Tensor, rows: Array) -> Tensor:
    return matrix.index_select(0, torch.from_numpy(rows).to(matrix.device))


def _require_as_many_axes(states: States, x: Tensor) -> None:
    for state in states:
        if state is not None and state.dim() != x.dim():
            raise InputError(
                f"hx has shape {tuple(state.shape)}; expected {x.dim()} dimensions, "
                "as the input has"
            )
