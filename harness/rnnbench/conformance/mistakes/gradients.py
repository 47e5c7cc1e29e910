"""Mistakes of the backward pass."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rnnbench.conformance.mistakes.changes import (
    BY_GATE,
    Mistakes,
    gate_orders,
    with_act,
    with_changed_arrays,
)
from rnnbench.problems.problem import Answer, Problem
from rnnops import (
    Activation,
    Gradients,
)
from rnnops.arrays import Array
from rnnops.formats.gates import reorder
from rnnops.reference.activations import Activated, with_slope


def gradient_mistakes(problem: Problem) -> Mistakes:
    """Mistakes of a backward pass whose forward pass is right."""
    assert problem.upstream is not None
    dy, dh, dc = problem.upstream
    outputs, right = problem.solve()
    assert right is not None

    def backward_of(other: Problem) -> Callable[[], Answer]:
        return lambda: (outputs, other.solve()[1])

    def giving(gradients: Gradients) -> Callable[[], Answer]:
        return lambda: (outputs, gradients)

    def with_gradients(names: tuple[str, ...], change: Any) -> Callable[[], Answer]:
        weights = tuple(
            tuple(with_changed_arrays(w, names, change) for w in each) for each in right.weights
        )
        return giving(right._replace(weights=weights))

    def unclipped_slope(activation: Activation, pre: Array, clip: float | None) -> Activated:
        return with_slope(activation, pre.clip(-clip, clip) if clip else pre, None)

    yield "dh has no effect", backward_of(replace(problem, upstream=(dy, None, dc)))
    yield "dc has no effect", backward_of(replace(problem, upstream=(dy, dh, None)))
    yield "dh and dc have no effect", backward_of(replace(problem, upstream=(dy, None, None)))
    if not problem.rnn.cell.traits.declared:
        yield "gradients flow through clipped values", with_act(problem, unclipped_slope)
    for name, gradient in zip(("x", "h0", "c0"), right, strict=False):
        if gradient is not None:
            zero: Any = {name: np.zeros_like(gradient)}
            yield f"the gradient of {name} is zero", giving(right._replace(**zero))
    everything = tuple(problem.rnn.weights[0][0].arrays())
    for name in everything:
        yield f"the gradient of {name} is zero", with_gradients((name,), np.zeros_like)
    for axis, name in enumerate(("steps", "batch")):
        averaged = with_gradients(everything, partial(np.multiply, 1 / max(dy.shape[axis], 1)))
        yield f"the weights' gradients are averaged over the {name}", averaged
    for order, name in gate_orders(problem.rnn.cell):
        written = partial(reorder, source=problem.rnn.cell.gates, target=order)
        yield f"the weights' gradients are in gate order {name}", with_gradients(BY_GATE, written)
    if problem.rnn.cell.recurrent:
        copied = tuple(tuple(replace(w, bias_hh=w.bias_ih) for w in each) for each in right.weights)
        yield "both biases get the input bias's gradient", giving(right._replace(weights=copied))
