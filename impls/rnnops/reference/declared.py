"""One step of a declared cell: NumPy runs its `step`, and the traced derivative."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Cell, run_step, trace
from rnnops.cells.tracing import cut
from rnnops.reference.cells import Step, Sums, recur, recur_back
from rnnops.rnn import Weights
from rnnops.values import Compute


def declared(
    cell: Cell, w: Weights, a: Array, h: Array, c: Array, compute: Compute, valid: Array
) -> Step:
    gates, traced = len(cell.gates), trace(cell)
    by_gate = np.split(a, gates, axis=1)
    from_state = np.split(recur(w, h), gates, axis=1) if cell.recurrent else None
    state = [h, *(np.split(c, len(cell.states), axis=1) if cell.states else ())]
    vectors = [] if w.vectors is None else list(w.vectors)
    h_new, *states = _arrays(run_step(cell, compute, by_gate, from_state, state, vectors), h)

    def back(dh: Array, dc: Array, grads: Sums) -> tuple[Array, Array, Array]:
        places = traced.traits.recurrent_sums
        sums: list[Any] = [*by_gate, *[0.0] * (traced.traits.sums - gates)]
        for place, product in zip(places, from_state or (), strict=True):
            sums[place] = compute("add", sums[place], product)
        d_new = [dh, *(np.split(dc, len(states), axis=1) if states else ())]
        results = traced.backward.run(compute, [*sums, *state, *vectors, *d_new])
        # An idle row's state is zero, at which a step's slopes may be anything.
        results = [np.where(valid, each, 0) for each in _arrays(results, h)]
        d_sums, (dh, *d_states), d_vectors = cut(results, len(sums), len(state))
        if d_vectors:
            grads["vectors"] += np.stack(d_vectors).sum(axis=1)
        if cell.recurrent:
            du = np.concatenate([d_sums[place] for place in places], axis=1)
            dh = dh + recur_back(w, h, du, grads)
        return np.concatenate(d_sums[:gates], axis=1), dh, np.concatenate([c[:, :0], *d_states], 1)

    return Step(h_new, np.concatenate([c[:, :0], *states], axis=1), back)


def _arrays(results: Sequence[Any], like: Array) -> list[Array]:
    """A result that does not depend on the row is a float or a vector."""
    return [each if np.ndim(each) == 2 else np.zeros_like(like) + each for each in results]
