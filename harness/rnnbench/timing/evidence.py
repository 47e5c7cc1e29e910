"""Whether the calls that were timed were right: what a worker hands in, and how it is judged."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from threadpoolctl import threadpool_limits

from rnnbench.problems.problem import Problem
from rnnbench.workers.wire import Plain, decode_weights
from rnnops import Gradients
from rnnops.arrays import Array
from rnnops.reference.bounds import Expectation, Judgement
from rnnops.reference.parts import named_arrays, split

_PLACES_AN_ARRAY = 2048  # a kernel that skips even 1% of the work is wrong at about 20 of them
_STEPS_A_CHUNK = 64  # steps x rows of a stream's chunk that are judged, unless they are wrong
_NOT_COMPUTED = ("dh0", "dc0")

# By the name of a result: its shape, and the flat indices of the values that are judged.
Places: TypeAlias = dict[str, tuple[tuple[int, ...], Array]]
Values: TypeAlias = dict[str, Array | None]  # at those places; None if the shape is another


class Chunk(NamedTuple):
    """One call of a stream, with the state that the call before it returned."""

    x: Array
    h0: Array
    c0: Array | None
    outputs: list[Any]


Evidence: TypeAlias = Values | Chunk


def judge(expectation: Expectation, answer: Plain) -> Judgement:
    """`answer` is what `TimedCall.answer` returned."""
    if "gradients" not in answer:
        return expectation.judge(answer["outputs"])
    assert expectation.gradients
    dx, weights = answer["gradients"]
    _, dh0, dc0, _ = expectation.gradients  # a training step does not compute these
    return expectation.judge(answer["outputs"], Gradients(dx, dh0, dc0, decode_weights(weights)))


def values_at(places: Places, outputs: Sequence[Any], gradients: Gradients | None) -> Values:
    arrays = named_arrays(outputs, gradients)
    return {
        name: arrays[name].flat[indices] if np.shape(arrays.get(name, ())) == shape else None
        for name, (shape, indices) in places.items()
    }


@dataclass(frozen=True, eq=False)
class SpotCheck:
    """A random part of an expectation. All of it would be too dear to keep, send and judge."""

    places: Places
    expected: dict[str, tuple[Array, Array]]  # the values at those places, and their bounds

    @classmethod
    def of(cls, expectation: Expectation) -> Self:
        generator = np.random.default_rng()
        bounds = _whole_bounds(expectation)
        places, expected = {}, {}
        for name, want in named_arrays(expectation.outputs, expectation.gradients).items():
            if name not in _NOT_COMPUTED:
                judged = np.flatnonzero(np.isfinite(bounds[name]) & np.isfinite(want))
                count = min(len(judged), _PLACES_AN_ARRAY)
                indices = np.sort(generator.choice(judged, count, replace=False))
                places[name] = want.shape, indices
                expected[name] = want.flat[indices], bounds[name].flat[indices]
        return cls(places, expected)

    def fault(self, values: Values) -> str | None:
        for name, (shape, indices) in self.places.items():
            got, (want, bound) = values[name], self.expected[name]
            if got is None:
                return f"{name} does not have the shape {shape}"
            wrong = ~(np.abs(got - want) <= bound)
            if wrong.any():
                first = int(wrong.argmax())
                index = [int(at) for at in np.unravel_index(indices[first], shape)]
                return (
                    f"{name}{index}: got {got[first]:.8g}, expected {want[first]:.8g} within "
                    f"{bound[first]:.2g} ({wrong.sum()} of {wrong.size} sampled values differ)"
                )
        return None


def _whole_bounds(expectation: Expectation) -> dict[str, Array]:
    """In the results' own shapes. The parts that `split` gives are views."""
    outputs = [None if each is None else np.empty(each.shape) for each in expectation.outputs]
    gradients = None
    if expectation.gradients:
        *inputs, _ = expectation.gradients
        room: list[Any] = [None if each is None else np.empty(each.shape) for each in inputs]
        weights = expectation.rnn.map_weights(lambda each: np.empty(each.shape)).weights
        gradients = Gradients._make([*room, weights])
    for part, view in split(expectation.rnn, outputs, gradients).items():
        view[...] = expectation.bounds[part]
    return named_arrays(outputs, gradients)


def faults(problem: Problem, spots: SpotCheck, evidence: Sequence[Any]) -> list[str | None]:
    """What is wrong with each piece of evidence, if anything."""
    if not problem.streaming:
        return [spots.fault(each) for each in evidence]
    with threadpool_limits(1, user_api="blas"):  # more would go on spinning into the next turns
        return _faults_of_chunks(problem, evidence)


def _faults_of_chunks(problem: Problem, chunks: Sequence[Chunk]) -> list[str | None]:
    """Rows are independent, so one run of the reference clears all chunks if they are right."""
    y, *states = problem.result_shapes()
    shapes = [*states, y, *states]
    found = [
        None if _shapes(each) == shapes else f"the results' shapes are not {shapes[2:]}"
        for each in chunks
    ]
    whole = [each for each, fault in zip(chunks, found, strict=True) if not fault]
    if not whole or _judge(problem, _some_rows_of(whole)).margin <= 1:
        return found
    for index, chunk in enumerate(chunks):
        if not found[index] and (verdict := _judge(problem, chunk)).margin > 1:
            found[index] = verdict.account
    return found


def _judge(problem: Problem, chunk: Chunk) -> Judgement:
    x, h0, c0, outputs = chunk
    alone = replace(problem, x=x, h0=h0, c0=c0, lengths=None, streaming=False)
    return alone.expect().judge(outputs)


def _some_rows_of(chunks: Sequence[Chunk]) -> Chunk:
    steps, batch, _ = chunks[0].x.shape
    generator = np.random.default_rng()
    rows = [generator.permutation(batch)[: max(1, _STEPS_A_CHUNK // steps)] for _ in chunks]
    joined: list[Any] = [
        None
        if arrays[0] is None
        else np.concatenate([each[:, own] for each, own in zip(arrays, rows, strict=True)], axis=1)
        for arrays in zip(*((*each[:3], *each.outputs) for each in chunks), strict=True)
    ]
    return Chunk(joined[0], joined[1], joined[2], joined[3:])


def _shapes(chunk: Chunk) -> list[tuple[int, ...] | None]:
    return [None if each is None else each.shape for each in (chunk.h0, chunk.c0, *chunk.outputs)]
