"""One step of a declared cell: NumPy runs its `step`, and the traced derivative."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Cell, run_step, trace
from rnnops.cells.differences import check_derivative
from rnnops.cells.tracing import cut
from rnnops.reference.cells import Step, Sums, recur, recur_back
from rnnops.rnn import Weights
from rnnops.values import Compute, on_arrays

# The pointwise part of one step or of its way back -> its results, each [batch, units]
Equations: TypeAlias = Callable[[Compute], list[Array]]


class Evaluator:
    """Does a declared cell's arithmetic as it is written. The bounds override it, to add noise."""

    def product(self, values: Array) -> Array:
        """A step's input product or recurrent product, with its bias."""
        return values

    def evaluate(self, equations: Equations, valid: Array, backward: bool) -> list[Array]:
        """`valid` is [batch, 1]. The results of the other rows are not used."""
        return equations(on_arrays)


EXACT = Evaluator()


def declared(
    cell: Cell, w: Weights, a: Array, h: Array, c: Array, valid: Array, evaluator: Evaluator
) -> Step:
    gates, carried = len(cell.gates), len(cell.states)
    from_input = _blocks(evaluator.product(a), gates)
    from_state = _blocks(evaluator.product(recur(w, h)), gates) if cell.recurrent else None
    state = [h, *_blocks(c, carried)]
    vectors = [] if w.vectors is None else list(w.vectors)

    def forward(compute: Compute) -> list[Array]:
        return _arrays(run_step(cell, compute, from_input, from_state, state, vectors), h)

    def back(dh: Array, dc: Array, grads: Sums) -> tuple[Array, Array, Array]:
        check_derivative(cell)
        traced, d_new = trace(cell), [dh, *_blocks(dc, carried)]
        places, count = traced.traits.recurrent_sums, traced.traits.sums

        def backward(compute: Compute) -> list[Array]:
            sums: list[Any] = [*from_input, *[0.0] * (count - gates)]
            for place, product in zip(places, from_state or (), strict=True):
                sums[place] = compute("add", sums[place], product)
            return _arrays(traced.backward.run(compute, [*sums, *state, *vectors, *d_new]), h)

        # An idle row's state is zero, at which a step's slopes may be anything.
        results = [np.where(valid, each, 0) for each in evaluator.evaluate(backward, valid, True)]
        d_sums, (dh_old, *d_states), d_vectors = cut(results, count, len(state))
        if d_vectors:
            grads["vectors"] += np.stack(d_vectors).sum(axis=1)
        if cell.recurrent:
            dh_old = dh_old + recur_back(w, h, _joined([d_sums[at] for at in places], h), grads)
        return _joined(d_sums[:gates], h), dh_old, _joined(d_states, h)

    h_new, *states = evaluator.evaluate(forward, valid, False)
    return Step(h_new, _joined(states, h), back)


def _blocks(array: Array, count: int) -> list[Array]:
    width = array.shape[1] // max(count, 1)
    return [array[:, block * width : (block + 1) * width] for block in range(count)]


def _joined(blocks: Sequence[Array], like: Array) -> Array:
    return np.concatenate([like[:, :0], *blocks], axis=1)


def _arrays(results: Sequence[Any], like: Array) -> list[Array]:
    """A result that does not depend on the row is a float or a vector."""
    return [each if np.ndim(each) == 2 else np.zeros_like(like) + each for each in results]
