"""One step of each classic cell, as equations, each with its derivative.

A step takes `a`, the input's product plus its bias, and the old state. It passes every
pre-activation through `act`. Its `back` takes the gradients of the new state, adds to `grads`
(the weights' gradients, by name) and returns the gradients of `a` and of the old state.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Activation, DarknetCell, GRUCell, LSTMCell, VanillaCell
from rnnops.reference.activations import Activated
from rnnops.rnn import Weights

Act: TypeAlias = Callable[[Activation, Array, float | None], Activated]
Sums: TypeAlias = dict[str, Array]
Back: TypeAlias = Callable[[Array, Array, Sums], tuple[Array, Array, Array]]


class Step(NamedTuple):
    h: Array
    c: Array  # the states besides h, side by side; of width 0 if there are none
    back: Back | None


def recur(w: Weights, h: Array, rows: slice = slice(None)) -> Array:
    assert w.weight_hh is not None
    if w.weight_hh.shape[1] < h.shape[1]:
        by_head = _heads_of(h, w.weight_hh.shape[1]) @ _blocks_of(w.weight_hh[rows], h).swapaxes(
            2, 3
        )
        joined: Array = by_head.transpose(2, 0, 1, 3).reshape(len(h), len(w.weight_hh[rows]))
        return joined if w.bias_hh is None else joined + w.bias_hh[rows]
    product: Array = h @ w.weight_hh[rows].T
    return product if w.bias_hh is None else product + w.bias_hh[rows]


def recur_back(w: Weights, h: Array, d: Array, grads: Sums, rows: slice = slice(None)) -> Array:
    assert w.weight_hh is not None
    if w.bias_hh is not None:
        grads["bias_hh"][rows] += d.sum(axis=0)
    if w.weight_hh.shape[1] < h.shape[1]:
        blocks = _blocks_of(w.weight_hh[rows], h)
        by_head = d.reshape(len(d), *blocks.shape[:3]).transpose(1, 2, 0, 3)
        outer = by_head.swapaxes(2, 3) @ _heads_of(h, blocks.shape[3])
        grads["weight_hh"][rows, :] += outer.reshape(-1, blocks.shape[3])
        dh: Array = (by_head @ blocks).sum(axis=0).swapaxes(0, 1).reshape(h.shape)
        return dh
    grads["weight_hh"][rows] += d.T @ h
    return d @ w.weight_hh[rows]


def _heads_of(h: Array, size: int) -> Array:
    """[heads, batch, units of a head]"""
    return h.reshape(len(h), h.shape[1] // size, size).swapaxes(0, 1)


def _blocks_of(matrix: Array, h: Array) -> Array:
    """[gates, heads, units of a head, units of a head]"""
    size = matrix.shape[1]
    return matrix.reshape(-1, h.shape[1] // size, size, size)


def _gates(a: Array, count: int) -> list[Array]:
    width = a.shape[1] // count
    return [a[:, gate * width : (gate + 1) * width] for gate in range(count)]


def vanilla(cell: VanillaCell, w: Weights, a: Array, h: Array, c: Array, act: Act) -> Step:
    h_new, slope = act(cell.activation, a + recur(w, h), cell.clip)

    def back(dh: Array, dc: Array, grads: Sums) -> tuple[Array, Array, Array]:
        da = dh * slope()
        return da, recur_back(w, h, da, grads), dc

    return Step(h_new, c, back)


def lstm(cell: LSTMCell, w: Weights, a: Array, h: Array, c: Array, act: Act) -> Step:
    gate, clip, p = cell.gate_activation, cell.clip, w.peepholes
    a_i, a_f, a_g, a_o = _gates(a + recur(w, h), 4)
    if p is not None:
        a_i, a_f = a_i + p[0] * c, a_f + p[1] * c
    i, slope_i = act(gate, a_i, clip)
    f, slope_f = (1 - i, slope_i) if cell.coupled else act(gate, a_f, clip)
    g, slope_g = act(cell.candidate_activation, a_g, clip)
    c_new = f * c + i * g
    o, slope_o = act(gate, a_o if p is None else a_o + p[2] * c_new, clip)
    s, slope_s = act(cell.output_activation, c_new, None)
    m = o * s

    def back(dh: Array, dc: Array, grads: Sums) -> tuple[Array, Array, Array]:
        dm = dh
        if w.projection is not None:
            grads["projection"] += dh.T @ m
            dm = dh @ w.projection
        da_o = dm * s * slope_o()
        dc = dc + dm * o * slope_s()
        if p is not None:
            dc = dc + da_o * p[2]
        da_i = dc * (g - c if cell.coupled else g) * slope_i()
        da_f = np.zeros_like(dc) if cell.coupled else dc * c * slope_f()
        da_g = dc * i * slope_g()
        dc = dc * f
        if p is not None:
            dc = dc + da_i * p[0] + da_f * p[1]
            grads["peepholes"] += np.stack([da_i * c, da_f * c, da_o * c_new]).sum(axis=1)
        da = np.concatenate([da_i, da_f, da_g, da_o], axis=1)
        return da, recur_back(w, h, da, grads), dc

    return Step(m if w.projection is None else m @ w.projection.T, c_new, back)


def gru(cell: GRUCell, w: Weights, a: Array, h: Array, c: Array, act: Act) -> Step:
    gate, clip = cell.gate_activation, cell.clip
    rz_rows, n_rows = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)
    a_r, a_z = _gates(a[:, rz_rows] + recur(w, h, rz_rows), 2)
    r, slope_r = act(gate, a_r, clip)
    z, slope_z = act(gate, a_z, clip)
    memory = recur(w, h if cell.reset_after else r * h, n_rows)
    a_n = a[:, n_rows] + (r * memory if cell.reset_after else memory)
    n, slope_n = act(cell.candidate_activation, a_n, clip)

    def back(dh: Array, dc: Array, grads: Sums) -> tuple[Array, Array, Array]:
        da_n = dh * (1 - z) * slope_n()
        da_z = dh * (h - n) * slope_z()
        if cell.reset_after:
            dr, dh_n = da_n * memory, recur_back(w, h, da_n * r, grads, n_rows)
        else:
            d_reset = recur_back(w, r * h, da_n, grads, n_rows)
            dr, dh_n = d_reset * h, d_reset * r
        da_rz = np.concatenate([dr * slope_r(), da_z], axis=1)
        dh = dh * z + dh_n + recur_back(w, h, da_rz, grads, rz_rows)
        return np.concatenate([da_rz, da_n], axis=1), dh, dc

    return Step((1 - z) * n + z * h, c, back)


def darknet(cell: DarknetCell, w: Weights, a: Array, h: Array, c: Array, act: Act) -> Step:
    from_input, _ = act(cell.input_activation, a, None)
    from_state, _ = act(cell.state_activation, recur(w, h), None)
    return Step(from_input + from_state + (h if cell.shortcut else 0), c, None)


STEPS: dict[str, Callable[[Any, Weights, Array, Array, Array, Act], Step]] = {
    step.__name__: step for step in (vanilla, lstm, gru, darknet)
}
