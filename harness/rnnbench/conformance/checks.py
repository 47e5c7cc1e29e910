"""The ways to call an implementation. This is the part that runs in its worker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import rnnops
from rnnbench.problems.problem import Problem
from rnnbench.problems.tokens import Check
from rnnbench.workers.opt_in import opted_in
from rnnbench.workers.wire import (
    Plain,
    decode_problem,
    decode_weights,
    encode_weights,
)
from rnnops import RNN, CompiledRNN, Gradients, Implementation, Precision
from rnnops.arrays import Array
from rnnops.implementation import device_of, why_unavailable

# Fixed, so that a token makes the same calls on every machine.
THREADS, OTHER_THREADS = 2, (1, 3, 4, 7, 16)


class Observation(NamedTuple):
    """What one call returned, or a complaint about its conduct."""

    label: str  # which of the check's calls it was; empty for the plain one
    problem: int  # the problem that it should have solved
    outputs: Sequence[Any] = ()
    gradients: Gradients | None = None
    complaint: str = ""
    cuts: tuple[int, ...] = ()  # the steps at which a later call of a stream took over

    def encode(self) -> tuple[Any, ...]:
        gradients = self.gradients and (*self.gradients[:3], encode_weights(self.gradients[3]))
        return self.label, self.problem, tuple(self.outputs), gradients, self.complaint, self.cuts

    @classmethod
    def decode(cls, plain: tuple[Any, ...]) -> "Observation":
        label, problem, outputs, gradients, *rest = plain
        if gradients:
            dx, dh0, dc0, weights = gradients
            gradients = Gradients(dx, dh0, dc0, decode_weights(weights))
        return cls(label, problem, outputs, gradients, *rest)


class _Bench:
    """Hands out copies of a problem's arrays, and notices if they are written to."""

    def __init__(self, implementation: Implementation, precision: Precision) -> None:
        self._implementation = implementation
        self._precision = precision
        self._dtype = np.float64 if precision == "float64" else np.float32
        self._lent: list[tuple[str, Array, Array]] = []

    def compile(self, rnn: RNN, threads: int = THREADS) -> CompiledRNN:
        # Without the library's protective copies, the kernel's own conduct shows.
        borrow = device_of(self._implementation) == "cpu"
        return rnnops.compile(rnn, self._implementation, self._precision, threads, borrow=borrow)

    def lend(self, problem: Problem, arrange: Callable[[Array], Array] = np.copy) -> Problem:
        def one(name: str, array: Any) -> Any:
            if array is None:
                return None
            lent = arrange(array.astype(self._dtype) if array.dtype.kind == "f" else array)
            self._lent.append((name, lent, array))
            return lent

        x, h0, c0, lengths = map(one, ("x", "h0", "c0", "lengths"), problem.arguments)
        upstream: Any = problem.upstream and tuple(map(one, ("dy", "dh", "dc"), problem.upstream))
        rnn = problem.rnn.map_weights(lambda array: one("the weights", array))
        return replace(problem, rnn=rnn, x=x, h0=h0, c0=c0, lengths=lengths, upstream=upstream)

    def complaints(self) -> Iterator[Observation]:
        for name, lent, original in self._lent:
            if not np.array_equal(lent, original, equal_nan=True):
                yield Observation("", 0, complaint=f"the call wrote to {name}")


def _call(run: CompiledRNN, problem: Problem) -> tuple[Sequence[Any], Gradients | None]:
    _soil_free_memory(problem)
    if problem.upstream is None:
        return run(*problem.arguments), None
    outputs, pullback = run.vjp(*problem.arguments, problem.dropout_seed)
    return outputs, pullback(*problem.upstream)


def _soil_free_memory(problem: Problem) -> None:
    """Fresh memory is mostly zeros, which would hide a result that is never written."""
    shapes = [*filter(None, problem.result_shapes()), problem.x.shape]
    _ = [np.full(shape, np.nan, problem.x.dtype) for shape in shapes * 3]


Calls: TypeAlias = Iterator[Observation]


def _once(bench: _Bench, problem: Problem) -> Calls:
    problem = bench.lend(problem)
    yield Observation("", 0, *_call(bench.compile(problem.rnn), problem))


def _in_turn(*order: tuple[str, int]) -> Callable[..., Calls]:
    """Calls on one kernel. All are judged at the end, so a reused output buffer shows too."""

    def check(bench: _Bench, *problems: Problem) -> Calls:
        lent = [bench.lend(problem) for problem in problems]
        run = bench.compile(lent[0].rnn)
        for label, index in order:
            yield Observation(label, index, *_call(run, lent[index]))

    return check


def _other_weights(bench: _Bench, first: Problem, second: Problem) -> Calls:
    changing = replace(bench.lend(first), rnn=first.rnn.map_weights(np.copy))
    yield Observation("", 0, *_call(bench.compile(changing.rnn), changing))
    for old, new in zip(changing.rnn.weights, second.rnn.weights, strict=True):
        for target, source in zip(old, new, strict=True):
            for name, array in target.arrays().items():
                array[...] = getattr(source, name)
    updated = bench.compile(changing.rnn)
    yield Observation("after the weights were updated in place", 1, *_call(updated, changing))
    first = bench.lend(first)
    another = bench.compile(first.rnn)
    yield Observation("with other weights of the same shape", 0, *_call(another, first))
    yield Observation("after other weights were prepared", 1, *_call(updated, changing))


def _with_gaps(array: Array) -> Array:
    """Every other element of a larger array, starting off any vector boundary."""
    filler = np.nan if array.dtype.kind == "f" else -1
    room = np.full([2 * size + 1 for size in array.shape], filler, array.dtype)
    view = room[(slice(1, None, 2),) * array.ndim]
    view[...] = array
    return view


def _misaligned(array: Array) -> Array:
    return np.concatenate([np.zeros(1, array.dtype), array.ravel()])[1:].reshape(array.shape)


_ARRANGEMENTS: dict[str, Callable[[Array], Array]] = {
    "with gaps between elements": _with_gaps,
    "in column-major order": lambda array: array.copy(order="F"),
    "with negative strides": lambda array: np.flip(np.flip(array).copy()),
    "starting off a vector boundary": _misaligned,
}


def _strided(bench: _Bench, problem: Problem) -> Calls:
    yield from _once(bench, problem)
    for how, arrange in _ARRANGEMENTS.items():
        lent = bench.lend(problem, arrange)
        yield Observation(f"on arrays {how}", 0, *_call(bench.compile(lent.rnn), lent))


def _chunks(bench: _Bench, problem: Problem) -> Calls:
    problem, steps = bench.lend(problem), len(problem.x)
    run = bench.compile(problem.rnn)
    yield Observation("", 0, *_call(run, problem))
    stream, pieces = run.stream(problem.h0, problem.c0), []
    borders = sorted({0, 1, min(2, steps), steps // 2, steps})
    for start, end in pairwise(borders):
        lengths = None if problem.lengths is None else (problem.ends - start).clip(0, end - start)
        pieces.append(stream(problem.x[start:end], lengths))
    joined = (np.concatenate(pieces), stream.h, stream.c)
    yield Observation("run in chunks", 0, joined, cuts=tuple(borders[1:-1]))


def _rows(bench: _Bench, problem: Problem) -> Calls:
    problem = bench.lend(problem)
    run = bench.compile(problem.rnn)
    yield Observation("", 0, *_call(run, problem))
    rows = []
    for row in range(problem.x.shape[1]):
        x, h0, c0 = (a if a is None else a[:, row : row + 1].copy() for a in problem.arguments[:3])
        rows.append(run(x, h0, c0, None if problem.lengths is None else problem.lengths[[row]]))
    joined = [None if a[0] is None else np.concatenate(a, axis=1) for a in zip(*rows, strict=True)]
    yield Observation("with each row alone", 0, joined)


def _threads(bench: _Bench, problem: Problem) -> Calls:
    problem = bench.lend(problem)
    for threads in (*OTHER_THREADS, THREADS):
        label = f"on up to {threads} threads" if threads > 1 else ""
        yield Observation(label, 0, *_call(bench.compile(problem.rnn, threads), problem))


def _pullback_twice(bench: _Bench, *problems: Problem) -> Calls:
    lent = [bench.lend(problem) for problem in problems]
    outputs, pullback = bench.compile(lent[0].rnn).vjp(*lent[0].arguments, lent[0].dropout_seed)
    for label, index in (("", 0), ("in a pullback's second call", 1), ("in its third call", 0)):
        yield Observation(label, index, outputs, pullback(*lent[index].upstream or ()))


def _live_pullbacks(bench: _Bench, *problems: Problem) -> Calls:
    yield from _once(bench, problems[0])
    lent = [bench.lend(problem) for problem in problems]
    run = bench.compile(lent[0].rnn)
    live = [run.vjp(*each.arguments, each.dropout_seed) for each in lent]
    run(*lent[1].arguments)
    for index, (outputs, pullback) in enumerate(live):
        label = f"with two pullbacks alive, from the {('first', 'second')[index]}"
        yield Observation(label, index, outputs, pullback(*lent[index].upstream or ()))


_CHECKS: dict[Check, Callable[..., Calls]] = {
    Check.FORWARD: _once,
    Check.RESTARTS: _once,
    Check.GRADIENTS: _once,
    Check.DY_ONLY: _once,
    Check.REPEAT: _in_turn(
        ("in the first of several calls", 0),
        *[("in a repeated call", 0)] * 10,
        ("in a later call with other inputs", 1),
    ),
    Check.AFTER_LARGER: _in_turn(
        ("before a larger call", 0), ("after a smaller call", 1), ("after a larger call", 0)
    ),
    Check.THEN_EVALUATE: _in_turn(
        ("", 0), ("evaluating after training", 1), ("training after evaluating", 0)
    ),
    Check.OTHER_WEIGHTS: _other_weights,
    Check.STRIDED: _strided,
    Check.STRIDED_GRADIENTS: _strided,
    Check.CHUNKS: _chunks,
    Check.ROWS: _rows,
    Check.THREADS: _threads,
    Check.THREADED_GRADIENTS: _threads,
    Check.PULLBACK_TWICE: _pullback_twice,
    Check.LIVE_PULLBACKS: _live_pullbacks,
}


def perform(
    implementation: Implementation, precision: Precision, check: Check, problems: Sequence[Problem]
) -> list[Observation]:
    bench = _Bench(opted_in(implementation, problems[0]), precision)
    observations = list(_CHECKS[check](bench, *problems))
    return [*bench.complaints(), *observations]


def perform_in_worker(
    session: Any, precision: Precision, check: str, problems: list[Plain]
) -> list[tuple[Any, ...]]:
    decoded = [decode_problem(each) for each in problems]
    observations = perform(session.implementation, precision, Check(check), decoded)
    return [each.encode() for each in observations]


def why_unavailable_in_worker(session: Any) -> str | None:
    return why_unavailable(session.implementation)
