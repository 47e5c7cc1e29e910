"""An RNN prepared for one implementation."""

import os
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from rnnops.arrays import Array, to_host
from rnnops.compiled.repeats import Repeats
from rnnops.driver import HostStack, Stack
from rnnops.errors import InputError, UnsupportedError
from rnnops.implementation import (
    Gradients,
    Implementation,
    KernelOutputs,
    Outputs,
    Precision,
    activation_error_of,
    why_unsupported,
)
from rnnops.inputs import Converter, Signature, host_converter
from rnnops.resources import available_cpus
from rnnops.rnn import RNN
from rnnops.stream import Stream

_new_tuple = tuple.__new__


class Pullback(Protocol):
    def __call__(self, dy: Any, dh: Any = None, dc: Any = None) -> Gradients: ...


def require_support(implementation: Implementation, rnn: RNN, precision: Precision) -> None:
    if reason := why_unsupported(implementation, rnn, precision):
        raise UnsupportedError(f"{implementation.name} cannot run this RNN: {reason}")


class CompiledRNN:
    """An RNN prepared for one implementation. Call it, stream through it or differentiate it."""

    def __init__(
        self,
        implementation: Implementation,
        rnn: RNN,
        precision: Precision,
        threads: int | None,
        batch_first: bool,
        borrow: bool,
    ) -> None:
        self.implementation = implementation
        self.precision = precision
        self.threads = available_cpus() if threads is None else int(threads)
        self._threads_asked = threads
        self.batch_first = batch_first
        self._borrow = borrow
        self.rnn = stateless = self._adopt(rnn.without_initial_state())
        if stored := rnn.initial_state:
            self.rnn = replace(stateless, **{k: to_host(v).copy() for k, v in stored.items()})  # type: ignore[arg-type]
        self._signature = Signature(self.rnn, batch_first, self._converter())
        self.kernel = implementation.prepare(stateless, precision, self.threads)
        if os.environ.get("RNNOPS_CHECK") == "1":
            from rnnops.selfcheck import checked

            error = activation_error_of(implementation)
            self.kernel = checked(self.kernel, implementation.name, stateless, precision, error)
        self.repeats = Repeats(self._signature, batch_first)
        # A borrower, such as a PyTorch layer, may lend its threads, which a repeat would not use.
        kernel = self.kernel
        self._repeatable = kernel if isinstance(kernel, HostStack) and not borrow else None

    def __call__(self, x: Any, h0: Any = None, c0: Any = None, lengths: Any = None) -> Outputs:
        # Outputs(...) goes through a Python function, which a streaming step would notice.
        repeat = self.repeats.call
        if lengths is None and (results := repeat(x, h0, c0)):
            return _new_tuple(Outputs, results)
        x, h0, c0, lengths = self._signature.call(x, h0, c0, lengths)
        y, h, c = self.kernel(x, h0, c0, lengths)
        if self._repeatable and lengths is None and x.size:
            self.repeats.note(self._repeatable, x, h, c)
        return _new_tuple(Outputs, (y.swapaxes(0, 1) if self.batch_first else y, h, c))

    def advance(self, chunk: Any, h: Any, c: Any, lengths: Any) -> KernelOutputs:
        """A call whose states go into the next one, and so must not be rounded on the way."""
        return self(chunk, h, c, lengths)

    def stream(self, h0: Any = None, c0: Any = None) -> Stream:
        """A callable that carries the state from one chunk of steps to the next."""
        if self.rnn.direction != "forward":
            raise UnsupportedError(
                f"a {self.rnn.direction} RNN needs the whole sequence; only a forward one streams"
            )
        return Stream(self, h0, c0)

    def vjp(
        self,
        x: Any,
        h0: Any = None,
        c0: Any = None,
        lengths: Any = None,
        dropout_seed: int | None = None,
        need_dx: bool = True,
    ) -> tuple[Outputs, Pullback]:
        """The outputs, and a function from their gradients to those of inputs and weights.

        Without `need_dx`, the built-in kernels skip the gradient of x, and give None for it.
        """
        kernel_vjp = getattr(self.kernel, "vjp", None)
        if kernel_vjp is None:
            raise UnsupportedError(f"{self.implementation.name} has no backward pass")
        if not need_dx and isinstance(self.kernel, Stack):
            kernel_vjp = partial(kernel_vjp, need_dx=False)
        if dropout_seed is not None and not (
            isinstance(dropout_seed, Integral) and dropout_seed >= 0
        ):
            raise InputError(f"dropout_seed is {dropout_seed!r}; expected a whole number from 0 up")
        x, h0, c0, lengths = self._signature.call(x, h0, c0, lengths)
        self.repeats.forget()  # it holds packed weights, which training frees
        keep = self._kept
        (y, h, c), kernel_pullback = kernel_vjp(keep(x), keep(h0), keep(c0), lengths, dropout_seed)
        y = keep(y.swapaxes(0, 1) if self.batch_first else y)
        # Holding self, the pullback would keep the forward pass's packed weights in memory.
        y_shape, signature, batch_first = y.shape, self._signature, self.batch_first

        def pullback(dy: Any, dh: Any = None, dc: Any = None) -> Gradients:
            dx, *others = kernel_pullback(*signature.upstream(y_shape, dy, dh, dc))
            return Gradients(dx.swapaxes(0, 1) if batch_first and dx is not None else dx, *others)

        return Outputs(y, h, c), pullback

    def __reduce__(self) -> tuple[Any, ...]:
        """Packed weights and the default threads suit one machine, so a copy is compiled anew."""
        options = self.precision, self._threads_asked, self.batch_first, False
        return _compiled_again, (type(self), self.implementation, self.rnn, *options)

    def _kept(self, array: Array | None) -> Any:
        """An array that a pullback reads later must not be one that the caller can change."""
        return array if array is None or self._borrow else array.copy()

    def _adopt(self, rnn: RNN) -> RNN:
        return rnn if self._borrow else rnn.map_weights(lambda array: to_host(array).copy())

    def _converter(self) -> Converter:
        return host_converter(np.dtype(np.float64 if self.precision == "float64" else np.float32))


def _compiled_again(
    kind: type[CompiledRNN],
    implementation: Implementation,
    rnn: RNN,
    precision: Precision,
    *others: Any,
) -> CompiledRNN:
    require_support(implementation, rnn, precision)
    return kind(implementation, rnn, precision, *others)
