"""A Network prepared for one implementation, and its stream."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rnnops.arrays import Array, to_host
from rnnops.compiled.choice import compile_rnn
from rnnops.errors import InputError, InputTypeError, UnsupportedError
from rnnops.implementation import Implementation, Precision
from rnnops.inputs import Converter, checked_lengths, host_converter
from rnnops.locking import Locked
from rnnops.network.layers import Dense, Network, Softmax
from rnnops.rnn import RNN

# Runs one RNN of the chain: (its place among the RNNs, x, lengths) -> y
Recur: TypeAlias = Callable[[int, Array, Array | None], Array]


class NetworkOutputs(NamedTuple):
    y: Array
    h: tuple[Array, ...]  # one entry per RNN
    c: tuple[Array | None, ...]


class CompiledNetwork:
    """The RNNs run on the implementation, and the other layers on the arrays that it returns."""

    def __init__(
        self,
        network: Network,
        implementation: Implementation,
        precision: Precision,
        threads: int | None,
        batch_first: bool,
        borrow: bool,
    ) -> None:
        self.implementation = implementation
        self.precision = precision
        self.batch_first = batch_first
        self._threads_asked = threads
        self._inputs = network.input_size
        self._dtype = np.dtype(np.float64 if precision == "float64" else np.float32)
        self._convert = self._converter()
        self.rnns = tuple(
            compile_rnn(implementation, rnn, precision, threads, False, borrow)
            for rnn in network.rnns
        )
        places = iter(range(len(self.rnns)))
        self._stages: list[int | Dense | Softmax] = [
            next(places) if isinstance(layer, RNN) else self._adopt(layer)
            for layer in network.layers
        ]

    def __call__(
        self, x: Any, h0: Any = None, c0: Any = None, lengths: Any = None
    ) -> NetworkOutputs:
        h, c = self._per_rnn("h0", h0), self._per_rnn("c0", c0)

        def recur(place: int, x: Array, lengths: Array | None) -> Array:
            y, h[place], c[place] = self.rnns[place](x, h[place], c[place], lengths)
            return y

        y = self._through(x, lengths, recur, h, c)
        return NetworkOutputs(y, tuple(h), tuple(c))

    def stream(self, h0: Any = None, c0: Any = None) -> "NetworkStream":
        """A callable that carries the states from one chunk of steps to the next."""
        return NetworkStream(self, h0, c0)

    def vjp(self, *arguments: Any, **keywords: Any) -> Any:
        raise UnsupportedError("a Network has no backward pass; compile its RNNs one by one")

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is compiled anew, as that of an RNN is."""
        layers = [self.rnns[each].rnn if isinstance(each, int) else each for each in self._stages]
        options = self.implementation, self.precision, self._threads_asked, self.batch_first, False
        return type(self), (Network(tuple(layers)), *options)

    def _through(self, x: Any, lengths: Any, recur: Recur, *states: list[Any]) -> Array:
        """The last layer's output. `states` are the lists that `recur` fills for the caller."""
        y = self._convert("x", x)
        if y.ndim != 3 or y.shape[2] != self._inputs:
            axes = "batch, steps" if self.batch_first else "steps, batch"
            raise InputError(f"x has shape {y.shape}; expected ({axes}, {self._inputs})")
        y = y.swapaxes(0, 1) if self.batch_first else y
        steps, batch, _ = y.shape
        if lengths is not None:
            lengths = checked_lengths(lengths, steps, batch)
        with np.errstate(all="ignore"):  # a sigmoid may overflow, and the padding may hold NaN
            for stage in self._stages:
                y = recur(stage, y, lengths) if isinstance(stage, int) else stage(y)
        if lengths is not None:
            valid = np.arange(steps)[:, None, None] < lengths[:, None]
            y = np.where(np.asarray(valid, like=y), y, 0)
        return y.swapaxes(0, 1) if self.batch_first else y

    def _per_rnn(self, name: str, states: Any) -> list[Any]:
        count = len(self.rnns)
        expected = f"expected a list of {count} states, one per RNN, each an array or None"
        if states is None:
            return [None] * count
        if not isinstance(states, Sequence):
            raise InputTypeError(f"{name} is a {type(states).__name__}; {expected}")
        if len(states) != count:
            raise InputError(f"{name} has {len(states)} entries; {expected}")
        return list(states)

    def _adopt(self, layer: Dense | Softmax) -> Dense | Softmax:
        if isinstance(layer, Softmax):
            return layer
        weight, bias = (to_host(each).astype(self._dtype) for each in (layer.weight, layer.bias))
        return replace(
            layer, weight=self._convert("weight", weight), bias=self._convert("bias", bias)
        )

    def _converter(self) -> Converter:
        return host_converter(self._dtype)


class NetworkStream(Locked):
    """One stream per RNN, fed in turn. On a GPU the states stay there, as CuPy arrays."""

    def __init__(self, network: CompiledNetwork, h0: Any, c0: Any) -> None:
        super().__init__()
        self._through = network._through
        firsts = zip(network._per_rnn("h0", h0), network._per_rnn("c0", c0), strict=True)
        self._streams = [
            run.stream(*first) for run, first in zip(network.rnns, firsts, strict=True)
        ]

    def __call__(self, chunk: Any, lengths: Any = None) -> Array:
        streams = self._streams
        with self._lock:
            before = [(stream.h, stream.c) for stream in streams]
            try:
                return self._through(chunk, lengths, lambda place, *given: streams[place](*given))
            except BaseException:  # or the lower layers would be a chunk ahead of the upper ones
                for stream, states in zip(streams, before, strict=True):
                    stream.h, stream.c = states
                raise

    @property
    def h(self) -> tuple[Any, ...]:
        with self._lock:
            return tuple(stream.h for stream in self._streams)

    @property
    def c(self) -> tuple[Any, ...]:
        with self._lock:
            return tuple(stream.c for stream in self._streams)

    def reset(self, rows: Any = None) -> None:
        """Put rows (indices or a mask; all by default) back to their first state."""
        with self._lock:
            for stream in self._streams:
                stream.reset(rows)

    def __getstate__(self) -> dict[str, Any]:
        """Even a shallow copy goes on by itself, as that of one RNN's stream does."""
        with self._lock:
            return super().__getstate__() | {"_streams": [copy(each) for each in self._streams]}
