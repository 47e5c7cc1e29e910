"""A module with the interface of torch.nn's recurrent layers, as a kernel."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence

from rnnbench.peers.adapter import Adapter, Modes, RuntimeCall
from rnnops.arrays import Array
from rnnops.errors import UnsupportedError
from rnnops.formats.torch import named_arrays, parameter_name
from rnnops.implementation import Gradients, KernelOutputs, KernelPullback, Precision
from rnnops.rnn import RNN, Weights

MakeLayer = Callable[[], Any]  # the module, in any type and with any values

_CELLS: dict[type, Any] = {
    torch.nn.LSTM: torch.nn.LSTMCell,
    torch.nn.GRU: torch.nn.GRUCell,
    torch.nn.RNN: torch.nn.RNNCell,
}


def parts(state: Any) -> list[Tensor]:
    """A state is the pair of h and c, or h alone."""
    return [state] if isinstance(state, Tensor) else list(state)


def joined(states: list[Tensor]) -> Any:
    return tuple(states) if len(states) == 2 else next(iter(states), None)


def _plain(results: Sequence[Any]) -> list[Tensor]:
    """Any other object could do its work when it is read, which is off the clock."""
    for each in results:
        if type(each) is not Tensor:
            raise TypeError(f"a timed call returned a {type(each).__name__}; expected a Tensor")
    return list(results)


def _seeded(forward: Callable[[], list[Tensor]], seed: int | None) -> list[Tensor]:
    """Seeds 2k and 2k + 1 mean two calls in a row, which shows a generator that never moves on."""
    if seed is None:
        return forward()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed // 2)
        return [forward() for _ in range(1 + seed % 2)][-1]


class TorchKernel(Adapter):
    device = "cpu"
    modes = Modes()  # those that its layer was made in

    def __init__(self, make_layer: MakeLayer, rnn: RNN, precision: Precision, threads: int) -> None:
        self._rnn = rnn
        self._threads = threads
        self._dtype = getattr(torch, precision)
        with self._settings():
            self._layer = make_layer().to(self.device, self._dtype)
            arrays = named_arrays(rnn.weights)
            self._layer.load_state_dict({name: self._tensor(array) for name, array in arrays})

    def __call__(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> KernelOutputs:
        with self._settings(), torch.no_grad():
            inputs = self._tensor(x)
            omitted = h0 is None and c0 is None
            states = [] if omitted else self._states(inputs, h0, c0)
            return self._triple(self._forward(inputs, states, lengths, training=False), x)

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        dropout_seed: int | None,
    ) -> tuple[KernelOutputs, KernelPullback]:
        rnn = self._rnn
        has_dropout = rnn.dropout and rnn.num_layers > 1
        if has_dropout and self.modes.dropout != (dropout_seed is not None):
            raise UnsupportedError("PyTorch draws dropout masks of its own")
        with self._settings(), torch.enable_grad():
            inputs = self._tensor(x).requires_grad_()
            states = [state.requires_grad_() for state in self._states(inputs, h0, c0)]
            forward = partial(self._forward, inputs, states, lengths, training=True)
            outputs = _seeded(forward, dropout_seed if has_dropout else None)
            results = self._triple(outputs, x)
        parameters = dict(self._layer.named_parameters())
        leaves = [inputs, *states, *parameters.values()]

        def pullback(dy: Array, dh: Array | None, dc: Array | None) -> Gradients:
            given = [(y, d) for y, d in zip(outputs, (dy, dh, dc), strict=False) if d is not None]
            with self._settings():
                gradients = torch.autograd.grad(
                    [y for y, _ in given],
                    leaves,
                    [self._tensor(d) for _, d in given],
                    retain_graph=True,
                    materialize_grads=True,
                )
                count = 1 + len(states)
                arrays = (self._array(each, dy) for each in gradients[count:])
                weights = self._by_layer(dict(zip(parameters, arrays, strict=True)))
                return Gradients(*self._triple(list(gradients[:count]), dy), weights)

        return results, pullback

    def runtime_call(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> RuntimeCall:
        arguments, load = self._held(x, h0, c0, lengths)
        layer = self._for_inference(len(x))

        def call() -> object:
            with torch.inference_mode():
                return layer(*arguments)

        return RuntimeCall(call, lambda pair: self._finished(pair[0], pair[1], x), load)

    def runtime_stream(self, x: Array) -> RuntimeCall:
        if len(x) == 1 and (cells := self._cells()):
            return self._stream_of_cells(cells, x)
        arguments, load = self._held(x, None, None, None)
        layer, state = self._for_inference(len(x)), None

        def step() -> object:
            nonlocal state
            with torch.inference_mode():
                y, state = layer(arguments[0], state)
            return y

        return RuntimeCall(step, lambda y: self._finished(y, state, x), load)

    def _cells(self) -> list[Any]:
        """For a single step, torch.nn's cells have less overhead than its layers."""
        layer, cells = self._layer, []
        if type(layer) not in _CELLS or self._rnn.projection_size or self.device != "cpu":
            return []
        options = {"nonlinearity": layer.nonlinearity} if type(layer) is torch.nn.RNN else {}
        for weights in layer.all_weights:
            cell = _CELLS[type(layer)](
                weights[0].shape[1], layer.hidden_size, layer.bias, **options
            )
            for (name, _), parameter in zip(list(cell.named_parameters()), weights, strict=True):
                setattr(cell, name, parameter)
            cells.append(cell)
        return cells

    def _stream_of_cells(self, cells: list[Any], x: Array) -> RuntimeCall:
        arguments, load = self._held(x[0], None, None, None)
        states: list[Any] = [None] * len(cells)
        paired = self._rnn.has_cell_state

        def step() -> object:
            y = arguments[0]
            with torch.inference_mode():
                for index, cell in enumerate(cells):
                    state = states[index] = cell(y, states[index])
                    y = state[0] if paired else state
            return y

        def outputs(y: Tensor) -> KernelOutputs:
            stacked = map(torch.stack, zip(*map(parts, states), strict=True))
            return self._triple([y[None], *stacked], x)

        return RuntimeCall(step, outputs, load)

    def runtime_training(
        self, x: Array, h0: Array | None, c0: Array | None, dy: Array
    ) -> RuntimeCall:
        """The forward pass, then the gradients of the input and of every parameter.

        Its results are the outputs, the input's gradient and the weights' gradients.
        """
        (inputs, first), _ = self._held(x, h0, c0, None)
        with self._settings():
            upstream = self._tensor(dy)
        layer = self._layer.train()
        parameters = dict(layer.named_parameters())
        leaves = [inputs.requires_grad_(), *parameters.values()]

        def step() -> object:
            y, last = layer(inputs, first)
            return y, last, torch.autograd.grad(y, leaves, upstream)

        def results(returned: Any) -> object:
            y, last, gradients = returned
            outputs = self._finished(y, last, x)
            dx, *others = (self._array(each, x) for each in _plain(gradients))
            return outputs, dx, self._by_layer(dict(zip(parameters, others, strict=True)))

        return RuntimeCall(step, results)

    def _held(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> tuple[list[Any], Callable[[], None] | None]:
        """A layer's arguments, and what renews them if they cannot share the arrays' memory."""
        arguments: list[Any] = []

        def load() -> None:
            with self._settings():
                inputs = self._tensor(x)
                states = [] if h0 is None and c0 is None else self._states(inputs, h0, c0)
                arguments[:] = self._packed(inputs, lengths), joined(states)

        load()
        shared = lengths is None and self._dtype == getattr(torch, x.dtype.name)
        return arguments, None if shared else load

    def _finished(self, y: Any, last: Any, x: Array) -> KernelOutputs:
        if isinstance(y, PackedSequence):
            _plain([y.data])
            y, _ = pad_packed_sequence(y, total_length=len(x))
        return self._triple(_plain([y, *parts(last)]), x)

    def parameters(self) -> list[Tensor]:
        """The layer's own tensors, for a benchmark to change between steps."""
        return list(self._layer.parameters())

    def _for_inference(self, steps: int) -> Callable[..., Any]:
        """oneDNN packs an LSTM's weights at every call, which a single step does not repay."""
        layer: Callable[..., Any] = self._layer.eval()
        if steps != 1 or self.device != "cpu" or type(layer) is not torch.nn.LSTM:
            return layer

        def without_onednn(*arguments: Any) -> Any:
            onednn: Any = torch.backends.mkldnn
            before, onednn.enabled = onednn.enabled, False
            try:
                return layer(*arguments)
            finally:
                onednn.enabled = before

        return without_onednn

    @contextmanager
    def _settings(self) -> Iterator[None]:
        """The thread count belongs to the process, and is left set for the timed calls."""
        if torch.get_num_threads() != self._threads:
            torch.set_num_threads(self._threads)
        yield

    def _tensor(self, array: Array) -> Tensor:
        """The caller's own memory and strides, wherever PyTorch can express them."""
        if not array.flags.writeable or any(s < 0 or s % array.itemsize for s in array.strides):
            array = array.copy()
        return torch.from_numpy(array).to(self._dtype)

    def _array(self, tensor: Tensor, like: Array) -> Array:
        return tensor.detach().to(getattr(torch, like.dtype.name)).numpy()

    def _triple(self, tensors: list[Tensor], like: Array) -> KernelOutputs:
        sequence, h, *c = (self._array(tensor, like) for tensor in tensors)
        return sequence, h, c[0] if c else None

    def _states(self, x: Tensor, h0: Array | None, c0: Array | None) -> list[Tensor]:
        """PyTorch takes all states or none, so zeros stand for one that is omitted."""
        rnn = self._rnn
        rows = (rnn.num_layers * rnn.num_directions, x.shape[1])
        c_size = getattr(rnn, "c_size", rnn.hidden_size)  # a gate's base may be rnnops 0.3.0
        states = [(h0, rnn.state_size), (c0, c_size)][: 1 + rnn.has_cell_state]
        return [
            x.new_zeros((*rows, width)) if state is None else self._tensor(state)
            for state, width in states
        ]

    def _packed(self, x: Tensor, lengths: Array | None) -> Any:
        if lengths is None:
            return x.transpose(0, 1) if self.modes.batch_first else x
        if not len(lengths) or not lengths.all():
            raise UnsupportedError("a PackedSequence cannot be empty or hold a row of length 0")
        return pack_padded_sequence(x, torch.tensor(lengths.tolist()), enforce_sorted=False)

    def _forward(
        self, x: Tensor, states: list[Tensor], lengths: Array | None, training: bool
    ) -> list[Tensor]:
        try:
            layer = self._layer.train() if training else self._for_inference(len(x))
            y, last = layer(self._packed(x, lengths), joined(states))
        except RuntimeError as error:
            if len(x) or "sequence length" not in str(error):
                raise
            raise UnsupportedError(f"PyTorch refuses an input of no steps: {error}") from error
        if lengths is not None:
            y, _ = pad_packed_sequence(y, total_length=len(x))
        elif self.modes.batch_first:
            y = y.transpose(0, 1)
        return [y, *parts(last)]

    def _by_layer(self, arrays: dict[str, Array]) -> tuple[tuple[Weights, ...], ...]:
        fields = self._rnn.weights[0][0].arrays()
        return tuple(
            tuple(
                Weights(**{field: arrays[parameter_name(field, layer, side)] for field in fields})
                for side in range(self._rnn.num_directions)
            )
            for layer in range(self._rnn.num_layers)
        )
