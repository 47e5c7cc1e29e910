"""The timed call, for `rnnbench bench` and the pytest-benchmark suite alike."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import cycle
from random import Random
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import rnnops
from rnnbench.peers import PEERS
from rnnbench.peers.adapter import Adapter, RuntimeCall
from rnnbench.peers.torch import AsTorchLayers, TorchLayers
from rnnbench.problems.problem import CHECKED_CHUNKS, Problem
from rnnbench.timing.inputs import Inputs
from rnnbench.workers.devices import device_for
from rnnbench.workers.opt_in import opted_in
from rnnbench.workers.wire import Plain, encode_weights
from rnnops import RNN, Gradients, Implementation, UnsupportedError
from rnnops.arrays import Array
from rnnops.compiled import CompiledRNN
from rnnops.implementation import device_of

_LARGEST_KEPT_BLOCK = 2**25 - 2**16  # bytes


class TimedCall:
    """`run` is all that is on the clock. Before each, `feed` gives it one of `inputs`."""

    def __init__(self, implementation: Implementation, problem: Problem, threads: int) -> None:
        self.device = device_for(implementation)
        self.inputs = Inputs(problem, self.device)
        self._lengths, self._result_shapes = problem.lengths, problem.result_shapes()
        # Nobody changes these weights, so a peer, which makes a copy of its own, is spared ours.
        borrow = implementation.name in PEERS
        self._compiled = rnnops.compile(
            problem.rnn, implementation, problem.precision, threads, borrow=borrow
        )
        self._problem = problem  # both are kept: a bare call may hold only their arrays' addresses
        run, self._results, self._load = self._call_of(self._compiled)
        self.run = self.device.awaited(run)
        self.feed: Callable[[Any], object] = self._feed if self._load else self.inputs.write

    def feed_known(self, values: Any) -> None:
        """As `feed`, for the input whose results the parent knows."""
        self.feed(values)

    def results(self, returned: Any) -> tuple[list[Any], Gradients | None]:
        """Copies of what the latest run gave. To be taken at once, before late work is done."""
        return self._fetched(self._results(returned)), None

    def answer(self) -> Plain:
        """The results for the problem's input, after a call with another."""
        self.feed(*self.inputs.take(1))
        self.run()
        self.feed_known(self.inputs.known())
        outputs, gradients = self.results(self.run())
        if gradients is None:
            return {"outputs": outputs}
        return {"outputs": outputs, "gradients": [gradients.x, encode_weights(gradients.weights)]}

    def _call_of(self, compiled: CompiledRNN) -> RuntimeCall:
        kernel, inputs = compiled.kernel, self.inputs
        arguments = (inputs.x, inputs.h0, inputs.c0, self._lengths)
        if isinstance(kernel, Adapter):
            return kernel.runtime_call(*arguments)
        if hasattr(kernel, "bare_call"):
            results = self._room_for_results()
            return RuntimeCall(_bare(kernel, arguments, results), lambda _: results)
        return RuntimeCall(partial(compiled, *arguments), lambda results: results)

    def _room_for_results(self) -> tuple[Any, ...]:
        x = self.inputs.x
        return tuple(shape and np.zeros_like(x, shape=shape) for shape in self._result_shapes)

    def _feed(self, values: Any) -> None:
        assert self._load
        self.inputs.write(values)
        self.device.awaited(self._load)()

    def _fetched(self, arrays: Any) -> list[Any]:
        return [None if array is None else self.device.fetch(array) for array in arrays]


class StreamingCall(TimedCall):
    """One chunk of a stream. A peer carries the state in its own way."""

    def answer(self) -> Plain:
        """To be asked first, while the state is zero. One that drops its state is caught."""
        chunks = []
        for _ in range(CHECKED_CHUNKS):
            self.feed(self.inputs.known())
            chunks.append(self.results(self.run())[0])
        return {"outputs": [np.concatenate([y for y, _, _ in chunks]), *chunks[-1][1:]]}

    def _call_of(self, compiled: CompiledRNN) -> RuntimeCall:
        kernel, x = compiled.kernel, self.inputs.x
        if isinstance(kernel, Adapter):
            return kernel.runtime_stream(x)
        if not hasattr(kernel, "bare_call"):
            stream = compiled.stream()
            return RuntimeCall(partial(stream, x), lambda y: (y, stream.h, stream.c))
        # Two calls take turns, each reading the states that the other wrote.
        even, odd = self._room_for_results(), self._room_for_results()
        steps = [
            (_bare(kernel, (x, *read[1:], None), written), written)
            for read, written in ((even, odd), (odd, even))
        ]
        _fill(even, 0)
        turns = cycle(steps)

        def step() -> object:
            run, written = next(turns)
            run()
            return written

        return RuntimeCall(step, lambda results: results)


class TrainingCall(TimedCall):
    """The forward pass and all gradients of a PyTorch layer whose weights keep changing."""

    def __init__(self, implementation: Implementation, problem: Problem, threads: int) -> None:
        if not isinstance(implementation, TorchLayers):
            implementation = AsTorchLayers(implementation)
        super().__init__(implementation, problem, threads)
        self._random = Random()
        self.feed = self._feed_with_other_weights

    def feed_known(self, values: Any) -> None:
        self.inputs.write(values)
        self._scale_weights(1.0)

    def results(self, returned: Any) -> tuple[list[Any], Gradients | None]:
        """A training step has no use for the gradients of the first states."""
        outputs, dx, weights = self._results(returned)
        on_host = tuple(tuple(each.map(self.device.fetch) for each in layer) for layer in weights)
        absent: Any = None
        return self._fetched(outputs), Gradients(self.device.fetch(dx), absent, absent, on_host)

    def _call_of(self, compiled: CompiledRNN) -> RuntimeCall:
        kernel: Any = compiled.kernel
        self._scale_weights = self.device.scaler(kernel.parameters())
        inputs = self.inputs
        call: RuntimeCall = kernel.runtime_training(inputs.x, inputs.h0, inputs.c0, inputs.dy)
        return call

    def _feed_with_other_weights(self, values: Any) -> None:
        self.inputs.write(values)
        self._scale_weights(self._random.choice((-1, 1)) * self._random.uniform(0.5, 0.9))


def timed_call(implementation: Implementation, problem: Problem, threads: int) -> TimedCall:
    """Everything that stays off the clock: packing, compiling and moving the inputs."""
    os.environ.pop("RNNOPS_CHECK", None)  # it would put the reference on the clock
    os.environ["OMP_NUM_THREADS"] = str(threads)  # for an OpenMP that is loaded only in a call
    threadpool_limits(threads)  # of BLAS and OpenMP, which an implementation may not think of
    implementation = opted_in(implementation, problem)
    kind = StreamingCall if problem.streaming else TimedCall
    if problem.dy is not None:
        _require_backward_pass(implementation, problem)
        kind = TrainingCall
    call = kind(implementation, problem, threads)
    threadpool_limits(threads)  # again, for libraries that `prepare` has loaded
    return call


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
    upstream = problem.upstream and (ones, None, None)
    return replace(problem, rnn=rnn, x=ones, h0=None, c0=None, upstream=upstream)


def _bare(
    kernel: Any, arguments: tuple[Any, ...], results: tuple[Array | None, ...]
) -> Callable[[], object]:
    run: Callable[[], object] = kernel.bare_call(*arguments, *results)
    _fill(results, np.nan)  # what was written ahead of the call, such as padding, does not count
    return run


def _fill(arrays: tuple[Array | None, ...], value: float) -> None:
    for each in arrays:
        if each is not None:
            each[...] = value


def _require_backward_pass(implementation: Implementation, problem: Problem) -> None:
    """Asked of a small kernel, which spares an inference runtime the import of PyTorch."""
    small = rnnops.compile(in_miniature(problem).rnn, implementation, problem.precision, 1)
    if not hasattr(small.kernel, "vjp"):
        raise UnsupportedError(f"{implementation.name} has no backward pass")
    through_numpy = device_of(implementation) == "cpu"  # which takes no bfloat16 from PyTorch
    if problem.precision.startswith("int") or (problem.precision == "bfloat16" and through_numpy):
        raise UnsupportedError(f"its training is not timed in {problem.precision}")
