"""The ways to call an implementation. This is the part that runs in its worker."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rnnbench.conformance import arrangements, strain
from rnnbench.conformance.calling import THREADS, Bench, Calls, Observation, call, once
from rnnbench.conformance.own_mask import own_mask
from rnnbench.peers.adapter import in_modes
from rnnbench.problems.problem import Problem
from rnnbench.problems.tokens import Check
from rnnbench.workers.approximation import declared_error
from rnnbench.workers.opt_in import opted_in
from rnnbench.workers.wire import Plain, decode_problem
from rnnops import Implementation, Precision, UnsupportedError
from rnnops.implementation import why_unavailable

__all__ = ["Observation", "perform", "perform_in_worker", "why_unavailable_in_worker"]

OTHER_THREADS = (1, 3, 4, 7, 16)
# One reason for them all, or they would crowd the kernel's own reasons out of the summary.
_NOT_EXTENDED = "declared cells, heads and projected input need extended = True"


def _in_turn(*order: tuple[str, int]) -> Callable[..., Calls]:
    """Calls on one kernel. All are judged at the end, so a reused output buffer shows too."""

    def check(bench: Bench, *problems: Problem) -> Calls:
        lent = [bench.lend(problem) for problem in problems]
        run = bench.compile(lent[0].rnn)
        for label, index in order:
            yield Observation(label, index, *call(run, lent[index]))

    return check


def _other_weights(bench: Bench, first: Problem, second: Problem) -> Calls:
    changing = replace(bench.lend(first), rnn=first.rnn.map_weights(lambda a: bench.put(a.copy())))
    yield Observation("", 0, *call(bench.compile(changing.rnn), changing))
    for old, new in zip(changing.rnn.weights, second.rnn.weights, strict=True):
        for target, source in zip(old, new, strict=True):
            for name, array in target.arrays().items():
                array[...] = bench.put(getattr(source, name))
    updated = bench.compile(changing.rnn)
    yield Observation("after the weights were updated in place", 1, *call(updated, changing))
    first = bench.lend(first)
    another = bench.compile(first.rnn)
    yield Observation("with other weights of the same shape", 0, *call(another, first))
    yield Observation("after other weights were prepared", 1, *call(updated, changing))


def _chunks(bench: Bench, problem: Problem) -> Calls:
    problem, steps = bench.lend(problem), len(problem.x)
    run = bench.compile(problem.rnn)
    yield Observation("", 0, *call(run, problem))
    stream, pieces = run.stream(problem.h0, problem.c0), []
    borders = sorted({0, 1, min(2, steps), steps // 2, steps})
    for start, end in pairwise(borders):
        lengths = None if problem.lengths is None else (problem.ends - start).clip(0, end - start)
        pieces.append(stream(problem.x[start:end], lengths))
    joined = (np.concatenate(pieces), stream.h, stream.c)
    yield Observation("run in chunks", 0, joined, cuts=tuple(borders[1:-1]))


def _rows(bench: Bench, problem: Problem) -> Calls:
    problem = bench.lend(problem)
    run = bench.compile(problem.rnn)
    yield Observation("", 0, *call(run, problem))
    rows = []
    for row in range(problem.x.shape[1]):
        x, h0, c0 = (a if a is None else a[:, row : row + 1].copy() for a in problem.arguments[:3])
        rows.append(run(x, h0, c0, None if problem.lengths is None else problem.lengths[[row]]))
    joined = [None if a[0] is None else np.concatenate(a, axis=1) for a in zip(*rows, strict=True)]
    yield Observation("with each row alone", 0, joined)


def _threads(bench: Bench, problem: Problem) -> Calls:
    problem = bench.lend(problem)
    for threads in (*OTHER_THREADS, THREADS):
        label = f"on up to {threads} threads" if threads > 1 else ""
        yield Observation(label, 0, *call(bench.compile(problem.rnn, threads), problem))


def _pullback_twice(bench: Bench, *problems: Problem) -> Calls:
    lent = [bench.lend(problem) for problem in problems]
    outputs, pullback = bench.compile(lent[0].rnn).vjp(*lent[0].arguments, lent[0].dropout_seed)
    for label, index in (("", 0), ("in a pullback's second call", 1), ("in its third call", 0)):
        yield Observation(label, index, outputs, pullback(*lent[index].upstream or ()))


def _live_pullbacks(bench: Bench, *problems: Problem) -> Calls:
    yield from once(bench, problems[0])
    lent = [bench.lend(problem) for problem in problems]
    run = bench.compile(lent[0].rnn)
    live = [run.vjp(*each.arguments, each.dropout_seed) for each in lent]
    run(*lent[1].arguments)
    for index, (outputs, pullback) in enumerate(live):
        label = f"with two pullbacks alive, from the {('first', 'second')[index]}"
        yield Observation(label, index, outputs, pullback(*lent[index].upstream or ()))


_around_larger = _in_turn(
    ("before a larger call", 0), ("after a smaller call", 1), ("after a larger call", 0)
)
_CHECKS: dict[Check, Callable[..., Calls]] = {
    Check.FORWARD: once,
    Check.RESTARTS: once,
    Check.GRADIENTS: once,
    Check.DY_ONLY: once,
    Check.REPEAT: _in_turn(
        ("in the first of several calls", 0),
        *[("in a repeated call", 0)] * 10,
        ("in a later call with other inputs", 1),
    ),
    Check.AFTER_LARGER: _around_larger,
    Check.AFTER_LONGER: _around_larger,
    Check.THEN_EVALUATE: _in_turn(
        ("", 0), ("evaluating after training", 1), ("training after evaluating", 0)
    ),
    Check.OTHER_WEIGHTS: _other_weights,
    Check.STRIDED: arrangements.strided,
    Check.STRIDED_GRADIENTS: arrangements.strided,
    Check.CHUNKS: _chunks,
    Check.ROWS: _rows,
    Check.THREADS: _threads,
    Check.THREADED_GRADIENTS: _threads,
    Check.PULLBACK_TWICE: _pullback_twice,
    Check.LIVE_PULLBACKS: _live_pullbacks,
    Check.OWN_MASK: own_mask,
    Check.GUARDED: arrangements.guarded,
    Check.GUARDED_GRADIENTS: arrangements.guarded,
    Check.BATCH_FIRST: arrangements.batch_first,
    Check.BATCH_FIRST_GRADIENTS: arrangements.batch_first,
    Check.TILED: strain.tiled,
    Check.TILED_GRADIENTS: strain.tiled,
    Check.SOAK: strain.soak,
    Check.SOAK_GRADIENTS: strain.soak,
    Check.CONCURRENT: strain.concurrent,
    Check.CONCURRENT_GRADIENTS: strain.concurrent,
}


def perform(
    implementation: Implementation,
    precision: Precision,
    check: Check,
    problems: Sequence[Problem],
    timeout: float = math.inf,
) -> list[Observation]:
    declared = declared_error(implementation)
    implementation = opted_in(in_modes(implementation), problems[0])
    extension = getattr(problems[0].rnn, "extension", None)  # a gate's base may be rnnops 0.3.0
    if extension and not getattr(implementation, "extended", False):
        raise UnsupportedError(_NOT_EXTENDED)
    bench = Bench(implementation, precision, timeout)
    observations = list(_CHECKS[check](bench, *problems))
    observations = [*bench.complaints(), *(each.on_host() for each in observations)]
    return [each._replace(activation_error=declared) for each in observations]


def perform_in_worker(
    session: Any, precision: Precision, check: str, problems: list[Plain], timeout: float
) -> list[tuple[Any, ...]]:
    decoded = [decode_problem(each) for each in problems]
    observations = perform(session.implementation, precision, Check(check), decoded, timeout)
    return [each.encode() for each in observations]


def why_unavailable_in_worker(session: Any) -> str | None:
    declared_error(session.implementation)  # a bad one is refused before any case
    return why_unavailable(session.implementation)
