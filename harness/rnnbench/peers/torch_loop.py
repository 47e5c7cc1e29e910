"""PyTorch's best for a cell that it has no layer for: a loop over the steps."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence

from rnnbench.peers.adapter import RuntimeCall
from rnnbench.peers.torch_kernel import TorchKernel, joined, parts
from rnnbench.peers.torch_script import script_for
from rnnops.arrays import Array
from rnnops.errors import UnsupportedError
from rnnops.formats.torch import named_arrays, parameter_name
from rnnops.implementation import KernelOutputs, Precision
from rnnops.rnn import RNN

Operands = tuple[Any, ...]  # the script's arguments that stay the same from call to call


class Loop(torch.nn.Module):
    """A module with the calls and parameter names of torch.nn's layers, for a declared cell."""

    def __init__(self, rnn: RNN) -> None:
        super().__init__()
        self._rnn = rnn
        self.script = script_for(rnn.cell, rnn.heads)
        for name, array in named_arrays(rnn.weights):
            self.register_parameter(name, torch.nn.Parameter(torch.empty(array.shape)))

    def operands(self, dtype: torch.dtype) -> list[list[Operands]]:
        """By layer and direction. Inference works these out once, and training at every call."""
        wide = torch.promote_types(dtype, torch.float32)
        # As tensors, since PyTorch would otherwise make one of each number at each step.
        numbers = [torch.tensor(each, dtype=wide) for each in self.script.numbers]
        sides = range(self._rnn.num_directions)
        return [
            [self._operands(layer, side, numbers) for side in sides]
            for layer in range(self._rnn.num_layers)
        ]

    def forward(
        self, input: Any, hx: Any = None, operands: list[list[Operands]] | None = None
    ) -> tuple[Any, Any]:
        if packed := isinstance(input, PackedSequence):
            x, sizes = input.data, input.batch_sizes.tolist()
            if hx is not None:
                hx = joined([each[:, input.sorted_indices] for each in parts(hx)])
        else:
            x, sizes = input.flatten(0, 1), [input.shape[1]] * len(input)
        if not sizes:
            raise UnsupportedError("a PyTorch loop over no steps has no outputs to join")
        first, last = iter(self.split_states(hx, x, sizes[0])), []
        for directions in operands or self.operands(x.dtype):
            ys = []
            for each in directions:
                y, states = self.script.run(x, next(first), sizes, *each)
                ys.append(y)
                last.append(states)
            x = ys[0] if len(ys) == 1 else torch.cat(ys, 1)
        final = self.joined_states(last)
        if packed:
            final = [each[:, input.unsorted_indices] for each in final]
            return input._replace(data=x), joined(final)
        return torch.unflatten(x, 0, input.shape[:2]), joined(final)

    def split_states(self, hx: Any, x: Tensor, batch: int) -> list[list[Tensor]]:
        """Each layer's and direction's h and further states, as the script takes them."""
        rnn = self._rnn
        if hx is None:
            zeros = self._by_head(x.new_zeros(batch, rnn.hidden_size))
            return [[zeros] * (1 + len(rnn.cell.states))] * (rnn.num_layers * rnn.num_directions)
        states = [each for part in parts(hx) for each in torch.split(part, rnn.hidden_size, 2)]
        return [list(map(self._by_head, each)) for each in zip(*states, strict=True)]

    def joined_states(self, states: list[list[Tensor]]) -> list[Tensor]:
        """h, and c if there is one."""
        stacked = [torch.stack(each) for each in zip(*states, strict=True)]
        if self._rnn.heads > 1:
            stacked = [each.transpose(1, 2).flatten(2) for each in stacked]
        h, *others = stacked
        return [h, torch.cat(others, 2)] if others[1:] else stacked

    def _by_head(self, rows: Tensor) -> Tensor:
        rnn = self._rnn
        if rnn.heads == 1:
            return rows
        return rows.reshape(len(rows), rnn.heads, rnn.head_size).transpose(0, 1)

    def _operands(self, layer: int, side: int, numbers: list[Tensor]) -> Operands:
        rnn, gates = self._rnn, len(self._rnn.cell.gates)
        bias_ih: Tensor | None
        weight_ih, weight_hh, bias_ih, bias_hh, vectors = (
            self._parameters.get(parameter_name(field, layer, side))
            for field in ("weight_ih", "weight_hh", "bias_ih", "bias_hh", "vectors")
        )
        if bias_hh is not None and rnn.cell.traits.sums == gates:  # so each u is added to its a
            bias_ih, bias_hh = bias_hh if bias_ih is None else bias_ih + bias_hh, None
        fixed = []
        if weight_hh is not None:
            blocks = weight_hh.view(gates, rnn.heads, rnn.head_size, rnn.head_size)
            fixed.append(blocks.permute(1, 3, 0, 2).flatten(2).squeeze(0).contiguous())
        if vectors is not None:
            fixed += map(self._by_head, vectors.split(1))  # type: ignore[no-untyped-call]
        return rnn.reversed[side], weight_ih, bias_ih, bias_hh, fixed + numbers


class LoopKernel(TorchKernel):
    _layer: Loop

    def __init__(self, rnn: RNN, precision: Precision, threads: int) -> None:
        super().__init__(partial(Loop, rnn), rnn, precision, threads)

    def runtime_stream(self, x: Array) -> RuntimeCall:
        """The states stay as the script has them, and nothing but the script is called."""
        steps, batch, width = x.shape
        arguments, load = self._held(x.reshape(-1, width), None, None, None)
        run, sizes = self._layer.script.run, [batch] * steps
        layers = [forward for (forward,) in self._fixed_operands()]
        states = self._layer.split_states(None, arguments[0], batch)

        def step() -> object:
            y = arguments[0]
            with torch.inference_mode():
                for index, operands in enumerate(layers):
                    y, states[index] = run(y, states[index], sizes, *operands)
            return y

        def outputs(y: Tensor) -> KernelOutputs:
            last = self._layer.joined_states(states)
            return self._triple([y.reshape(steps, batch, -1), *last], x)

        return RuntimeCall(step, outputs, load)

    def _for_inference(self, steps: int) -> Callable[..., Any]:
        return partial(self._layer.forward, operands=self._fixed_operands())

    def _fixed_operands(self) -> list[list[Operands]]:
        with torch.no_grad():
            return self._layer.operands(self._dtype)
