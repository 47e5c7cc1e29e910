"""Dropout with a mask that the reference cannot know: the kernel is held to its own outputs."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rnnbench.conformance.calling import Bench, Calls, Observation, Returned, call, kept
from rnnbench.problems.problem import Problem
from rnnbench.workers.approximation import declared_error
from rnnops.arrays import Array
from rnnops.reference.parts import exact

_DIRECTIONS = 3  # for x, and for each layer's weights
_SLACK = 0.1  # of a typical slope along a random direction. Another mask changes about half of it
_UNLIKELY = 1e-9

# (x, weights by layer), of a problem or of its gradients -> the arrays that are moved together
Group = Callable[[Array, Any], list[Array]]


def own_mask(bench: Bench, *problems: Problem) -> Calls:
    """The problems differ only in their seeds."""
    lent = [bench.lend(problem) for problem in problems]
    run = bench.compile(lent[0].rnn)
    first, second = (kept(call(run, each)) for each in lent)
    if _masks_must_differ(problems[0]) and np.array_equal(first[0][0], second[0][0]):
        fault = "two calls in training give the same outputs: one dropout mask for all, or none"
    elif problems[0].fits(first) and _contradicts_itself(bench, problems[0], first):
        fault = "under its own dropout mask, its gradients are not those of its outputs"
    else:
        fault = ""
    yield Observation("", 0, *first, mask_fault=fault)
    yield Observation("with another dropout seed", 1, *second, mask_fault=fault)


def _masks_must_differ(problem: Problem) -> bool:
    """Even if all steps share one."""
    rnn = problem.rnn
    draws = np.count_nonzero(problem.ends) * rnn.output_size * (rnn.num_layers - 1)
    return bool((rnn.dropout**2 + (1 - rnn.dropout) ** 2) ** draws < _UNLIKELY)


@np.errstate(all="ignore")
def _contradicts_itself(bench: Bench, problem: Problem, returned: Returned) -> bool:
    """By central differences, which need float32 at least, and a mask that a seed repeats."""
    outputs, gradients = returned
    if bench.precision not in ("float64", "float32") or not gradients:
        return False
    if np.allclose(outputs[0], problem.solve()[0].y, atol=1e-3):  # the bounds judge our own mask
        return False
    if not np.allclose(outputs[0], exact(_outputs(bench, problem)[0]), atol=1e-5):
        return False
    error = float(np.finfo(bench.dtype).eps) + declared_error(bench.implementation)
    step = error ** (1 / 3) / 2
    terms = (pull * np.maximum(np.abs(output), 1) for pull, output in _pulled(problem, outputs))
    noise = 8 * error * math.hypot(*map(np.linalg.norm, terms))
    generator = np.random.default_rng(0)
    for group in _groups(problem):
        slopes = [exact(each) for each in group(gradients.x, gradients.weights)]
        typical = math.hypot(*map(np.linalg.norm, slopes))
        for _ in range(_DIRECTIONS):
            direction = [generator.choice([-1.0, 1.0], each.shape) for each in slopes]
            claimed = sum(map(np.vdot, slopes, direction))
            slope = partial(_slope, bench, problem, group, direction)
            near, far = slope(step), slope(2 * step)
            allowed = _SLACK * np.nan_to_num(typical) + 3 * abs(near - far) + noise / step
            if np.isfinite(allowed) and not abs(claimed - near) <= allowed:
                return True
    return False


def _groups(problem: Problem) -> Iterator[Group]:
    def of_layer(layer: int, x: Array, weights: Any) -> list[Array]:
        return [array for each in weights[layer] for array in each.arrays().values()]

    yield lambda x, weights: [x]
    yield from (partial(of_layer, layer) for layer in range(problem.rnn.num_layers))


def _slope(
    bench: Bench, problem: Problem, group: Group, direction: list[Array], step: float
) -> float:
    def loss(distance: float) -> float:
        rnn = problem.rnn.map_weights(lambda array: array.astype(bench.dtype))
        moved = replace(problem, x=problem.x.astype(bench.dtype), rnn=rnn)
        for array, way in zip(group(moved.x, moved.rnn.weights), direction, strict=True):
            array += distance * way
        return _loss(moved, _outputs(bench, moved))

    return (loss(step) - loss(-step)) / (2 * step)


def _outputs(bench: Bench, problem: Problem) -> Any:
    lent = bench.lend(problem)
    return bench.compile(lent.rnn).vjp(*lent.arguments, lent.dropout_seed)[0]


def _loss(problem: Problem, outputs: Any) -> float:
    """That whose gradients the pullback returns."""
    return float(sum(np.vdot(pull, output) for pull, output in _pulled(problem, outputs)))


def _pulled(problem: Problem, outputs: Any) -> list[tuple[Array, Array]]:
    assert problem.upstream
    dy, *others = problem.upstream
    pairs = zip((np.where(problem.valid, dy, 0), *others), outputs, strict=True)
    return [(exact(pull), exact(output)) for pull, output in pairs if pull is not None]
