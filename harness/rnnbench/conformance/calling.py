"""What every check is made of: lending arrays to an implementation, and noting what it returns."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import rnnops
from rnnbench.conformance.memory import fetched, fetched_gradients, is_array, mover_for
from rnnbench.problems.problem import Problem
from rnnbench.workers.wire import decode_weights, encode_weights
from rnnops import RNN, CompiledRNN, Gradients, Implementation, Precision
from rnnops.arrays import Array, to_host
from rnnops.reference.parts import named_arrays

THREADS = 2  # fixed, so that a token makes the same calls on every machine

Returned: TypeAlias = tuple[Sequence[Any], Gradients | None]


class Observation(NamedTuple):
    """What one call returned, or a remark on the implementation's conduct."""

    label: str  # which of the check's calls it was; empty for the plain one
    problem: int  # the problem that it should have solved
    outputs: Sequence[Any] = ()
    gradients: Gradients | None = None
    complaint: str = ""
    cuts: tuple[int, ...] = ()  # the steps at which a later call of a stream took over
    unfinished: str = ""  # why the check's other calls were not made
    mask_fault: str = ""  # what is wrong with its dropout, if that has a mask of its own
    activation_error: float = 0.0  # as the implementation declares it

    def on_host(self) -> "Observation":
        outputs, gradients = on_host((self.outputs, self.gradients))
        for name, each in named_arrays(outputs, gradients).items() if outputs else ():
            if not is_array(each):
                complaint = f"{name} is a {type(each).__name__}; expected an array of numbers"
                return Observation(self.label, self.problem, complaint=complaint)
        return self._replace(outputs=outputs, gradients=gradients)

    def encode(self) -> tuple[Any, ...]:
        gradients = self.gradients and (*self.gradients[:3], encode_weights(self.gradients[3]))
        return self.label, self.problem, tuple(self.outputs), gradients, *self[4:]

    @classmethod
    def decode(cls, plain: tuple[Any, ...]) -> "Observation":
        label, problem, outputs, gradients, *rest = plain
        if gradients:
            dx, dh0, dc0, weights = gradients
            gradients = Gradients(dx, dh0, dc0, decode_weights(weights))
        return cls(label, problem, outputs, gradients, *rest)


Calls: TypeAlias = Iterator[Observation]


class Bench:
    """Hands out copies of a problem's arrays, and notices if they are written to."""

    def __init__(
        self, implementation: Implementation, precision: Precision, timeout: float
    ) -> None:
        self.implementation = implementation
        self.precision = precision
        self.timeout = timeout  # for the whole check
        self.dtype = np.float64 if precision == "float64" else np.float32
        self.put = mover_for(implementation)
        self._lent: list[tuple[str, Array, Array]] = []

    def compile(self, rnn: RNN, threads: int = THREADS) -> CompiledRNN:
        # Without the library's protective copies, the kernel's own conduct shows.
        return rnnops.compile(rnn, self.implementation, self.precision, threads, borrow=True)

    def lend(self, problem: Problem, arrange: Callable[[Array], Array] = np.copy) -> Problem:
        def one(name: str, array: Any) -> Any:
            if array is None:
                return None
            # Lengths are in main memory on every device.
            lent = arrange(self.put(array.astype(self.dtype)) if array.dtype.kind == "f" else array)
            self._lent.append((name, lent, array))
            return lent

        x, h0, c0, lengths = map(one, ("x", "h0", "c0", "lengths"), problem.arguments)
        upstream: Any = problem.upstream and tuple(map(one, ("dy", "dh", "dc"), problem.upstream))
        rnn = problem.rnn.map_weights(lambda array: one("the weights", array))
        return replace(problem, rnn=rnn, x=x, h0=h0, c0=c0, lengths=lengths, upstream=upstream)

    def complaints(self) -> Calls:
        for name, lent, original in self._lent:
            if not np.array_equal(to_host(lent), original, equal_nan=True):
                yield Observation("", 0, complaint=f"the call wrote to {name}")


def call(run: CompiledRNN, problem: Problem) -> Returned:
    _soil_free_memory(problem)
    return bare(run, problem)


def bare(run: CompiledRNN, problem: Problem) -> Returned:
    if problem.upstream is None:
        return run(*problem.arguments), None
    outputs, pullback = run.vjp(*problem.arguments, problem.dropout_seed)
    return outputs, pullback(*problem.upstream)


def on_host(returned: Returned) -> Returned:
    outputs, gradients = returned
    return fetched(outputs), gradients and fetched_gradients(gradients)


def kept(returned: Returned) -> Returned:
    """A copy in main memory, which no later call can change."""
    return copy.deepcopy(on_host(returned))


def once(
    bench: Bench, problem: Problem, how: str = "", arrange: Callable[[Array], Array] = np.copy
) -> Calls:
    problem = bench.lend(problem, arrange)
    yield Observation(how, 0, *call(bench.compile(problem.rnn), problem))


def _soil_free_memory(problem: Problem) -> None:
    """Fresh memory is mostly zeros, which would hide a result that is never written."""
    shapes = [*filter(None, problem.result_shapes()), problem.x.shape]
    _ = [np.full_like(problem.x, np.nan, shape=shape) for shape in shapes * 3]
