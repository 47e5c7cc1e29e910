"""The timed call, for `rnnbench bench` and the pytest-benchmark suite alike."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise, repeat
from time import perf_counter
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import rnnops
from rnnbench.peers import PEERS
from rnnbench.peers.torch import CLASS_NAMES, TorchLayers
from rnnbench.timing.devices import device_for
from rnnbench.timing.problem import CHECKED_CHUNKS, Problem
from rnnbench.wire import Plain, encode_weights
from rnnops import RNN, Implementation, Precision, UnsupportedError
from rnnops.compiled import CompiledRNN
from rnnops.errors import import_extra
from rnnops.formats.torch import mode_of
from rnnops.implementation import DifferentiableKernel, device_of

_LARGEST_KEPT_BLOCK = 2**25 - 2**16  # bytes


class _Repeated:
    @property
    def run(self) -> Callable[[], object]:
        raise NotImplementedError

    def seconds(self, calls: int) -> float:
        run, start = self.run, perf_counter()
        for _ in repeat(None, calls):
            run()
        return perf_counter() - start


class InferenceCall(_Repeated):
    """A peer is timed by its own call, with no adapter; any other by the public interface."""

    def __init__(self, implementation: Implementation, problem: Problem, threads: int) -> None:
        self.device = device_for(implementation)
        compiled = _compiled(implementation, problem, threads)
        x, h0, c0 = (
            None if array is None else self.device.put(array, problem.precision)
            for array in (problem.x, problem.h0, problem.c0)
        )
        self._public_call = partial(compiled, x, h0, c0, problem.lengths)
        bare_call = getattr(compiled.kernel, "bare_call", None)
        self._bare_call = bare_call and partial(bare_call, x, problem.lengths)

    @cached_property
    def run(self) -> Callable[[], object]:
        """Made on demand, since it costs a peer a second graph that a check has no use for."""
        return self.device.awaited(self._bare_call() if self._bare_call else self._public_call)

    def answer(self) -> Plain:
        """The results of a repeated call, since those are the calls that get timed."""
        self._public_call()
        return {"outputs": _fetched(self, self._public_call())}


class StreamingCall(_Repeated):
    """One chunk of a stream. A peer carries the state in its own way; any other in `stream()`."""

    def __init__(self, implementation: Implementation, problem: Problem, threads: int) -> None:
        self.device = device_for(implementation)
        compiled = _compiled(implementation, problem, threads)
        x = self.device.put(problem.x, problem.precision)
        if bare_stream := getattr(compiled.kernel, "bare_stream", None):
            step, self._outputs = bare_stream(x)
        else:
            stream = compiled.stream()
            step, self._outputs = partial(stream, x), lambda y: (y, stream.h, stream.c)
        self._step = self.device.awaited(step)

    @property
    def run(self) -> Callable[[], object]:
        return self._step

    def answer(self) -> Plain:
        """From the very call that is timed, so one that drops its state is caught."""
        chunks = [_fetched(self, self._outputs(self.run())) for _ in range(CHECKED_CHUNKS)]
        return {"outputs": [np.concatenate([y for y, _, _ in chunks]), *chunks[-1][1:]]}

    def each_seconds(self, calls: int) -> list[float]:
        """The time of every call on its own, with one reading of the clock in it."""
        run, readings = self.run, [perf_counter()] * (calls + 1)
        for index in range(calls + 1):  # the first only starts the clock
            run()
            readings[index] = perf_counter()
        return [after - before for before, after in pairwise(readings)]


class TrainingCall:
    """The forward pass and all gradients of a PyTorch layer whose weights keep changing."""

    def __init__(self, implementation: Implementation, problem: Problem, threads: int) -> None:
        assert problem.dy is not None
        self.device = device_for(implementation)
        if not isinstance(implementation, TorchLayers):
            implementation = _AsTorchLayers(implementation)
        self._compiled = rnnops.compile(problem.rnn, implementation, problem.precision, threads)
        self._x = self.device.put(problem.x, problem.precision)
        self._dy = self.device.put(problem.dy, problem.precision)
        kernel: Any = self._compiled.kernel
        self._parameters = kernel.parameters()
        self.run = self.device.awaited(kernel.bare_training_call(self._x, self._dy))
        self.change_weights = self.device.awaited(self._negate_weights)

    def answer(self) -> Plain:
        """The results of a step that follows one with other weights, so stale ones are caught."""
        self.change_weights()
        self.run()
        self.change_weights()
        outputs, pullback = self._compiled.vjp(self._x)
        *inputs, weights = pullback(self._dy)
        on_host = tuple(tuple(each.map(self.device.fetch) for each in layer) for layer in weights)
        return {
            "outputs": _fetched(self, outputs),
            "gradients": [*_fetched(self, inputs), encode_weights(on_host)],
        }

    def seconds(self, calls: int) -> float:
        total = 0.0
        for _ in range(calls):
            self.change_weights()
            start = perf_counter()
            self.run()
            total += perf_counter() - start
        return total

    def _negate_weights(self) -> None:
        for parameter in self._parameters:
            self.device.negate(parameter)


TimedCall = InferenceCall | StreamingCall | TrainingCall


def timed_call(implementation: Implementation, problem: Problem, threads: int) -> TimedCall:
    """Everything that stays off the clock: packing, compiling and moving the inputs."""
    os.environ.pop("RNNOPS_CHECK", None)  # it would put the reference on the clock
    threadpool_limits(threads, user_api="blas")  # NumPy's, which no implementation can set
    if problem.streaming:
        return StreamingCall(implementation, problem, threads)
    if problem.dy is None:
        return InferenceCall(implementation, problem, threads)
    _require_backward_pass(implementation, problem)
    return TrainingCall(implementation, problem, threads)


def settle_allocator() -> None:
    """Make a time independent of what the process has run before.

    glibc gives large blocks back to the system, to be faulted in again at every call, until it
    has once freed a larger one. This takes it to the limit of that rule, as a long life would.
    """
    np.empty(_LARGEST_KEPT_BLOCK, np.uint8)


def in_miniature(problem: Problem) -> Problem:
    """The same cell at a size that needs next to no memory."""
    rnn = RNN.random(problem.rnn.cell, 2, 2)
    ones = np.ones((2, 2, 2), np.float32)
    dy = None if problem.dy is None else ones
    return replace(problem, rnn=rnn, x=ones, h0=None, c0=None, dy=dy)


def _compiled(implementation: Implementation, problem: Problem, threads: int) -> CompiledRNN:
    """Nobody changes these weights, so a peer, which makes a copy of its own, is spared ours."""
    borrow = implementation.name in PEERS
    return rnnops.compile(problem.rnn, implementation, problem.precision, threads, borrow=borrow)


def _require_backward_pass(implementation: Implementation, problem: Problem) -> None:
    """Asked of a small kernel, which spares an inference runtime the import of PyTorch."""
    small = rnnops.compile(in_miniature(problem).rnn, implementation, problem.precision, 1)
    if not hasattr(small.kernel, "vjp"):
        raise UnsupportedError(f"{implementation.name} has no backward pass")
    through_numpy = device_of(implementation) == "cpu"  # which takes no bfloat16 from PyTorch
    if problem.precision == "int8" or (problem.precision == "bfloat16" and through_numpy):
        raise UnsupportedError(f"its training is not timed in {problem.precision}")


def _fetched(call: TimedCall, arrays: Any) -> list[Any]:
    return [None if array is None else call.device.fetch(array) for array in arrays]


@dataclass(frozen=True)
class _AsTorchLayers:
    """An implementation behind `rnnops.torch`, driven by the code that drives `torch.nn`."""

    inner: Implementation

    @property
    def name(self) -> str:
        return self.inner.name

    @property
    def device(self) -> str:
        return device_of(self.inner)

    def unsupported(self, rnn: RNN, precision: Precision) -> str | None:
        return self.inner.unsupported(rnn, precision)

    def prepare(self, rnn: RNN, precision: Precision, threads: int) -> DifferentiableKernel:
        layers = import_extra("rnnops.torch", "torch")
        from rnnbench.peers.torch_cuda import CudaKernel
        from rnnbench.peers.torch_kernel import TorchKernel

        layer_type = getattr(layers, CLASS_NAMES[mode_of(rnn)])
        ours = partial(layer_type, impl=self.inner, precision=precision, threads=threads)
        return (CudaKernel if self.device == "cuda" else TorchKernel)(ours, rnn, precision, threads)
