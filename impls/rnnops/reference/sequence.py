"""The reference over steps, directions and layers.

It shares no code with the driver of the fused kernels, so that one mistake cannot hide in both.
NumPy's functions hand CuPy arrays to CuPy, so this one source runs on either.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from rnnops.arrays import Array
from rnnops.cells import Cell, why_no_gradient
from rnnops.dropout import apply_dropout, dropout_mask
from rnnops.errors import UnsupportedError
from rnnops.implementation import Gradients, KernelPullback, Outputs
from rnnops.reference.activations import with_slope
from rnnops.reference.cells import STEPS, Act, Back
from rnnops.reference.declared import EXACT, Evaluator, declared
from rnnops.rnn import RNN, Weights

# (a step's input product [batch, gates * units], its valid rows [batch, 1]) -> what receives each
# of that step's pre-activations in place of `with_slope`
Hook: TypeAlias = Callable[[Array, Array], Act]


@dataclass
class _Pass:
    """One direction of one layer. `valid` is [steps, batch, 1]; `x` is zero elsewhere."""

    cell: Cell
    weights: Weights
    x: Array
    valid: Array
    tape: list[tuple[int, Back]] | None

    def forward(
        self, h: Array, c: Array, reverse: bool, hook: Hook | None, evaluator: Evaluator
    ) -> tuple[Array, Array, Array]:
        w, (steps, batch, inputs) = self.weights, self.x.shape
        if w.weight_ih is None:
            products = self.x.copy()
        else:
            products = (self.x.reshape(-1, inputs) @ w.weight_ih.T).reshape(
                steps, batch, len(w.weight_ih)
            )
        if w.bias_ih is not None:
            products += w.bias_ih
        y = np.zeros_like(h, shape=(steps, *h.shape))
        everywhere: Any = self.valid.all(axis=(1, 2)).tolist()
        is_declared = self.cell.traits.declared
        for t in reversed(range(steps)) if reverse else range(steps):
            a = products[t]
            only_valid = _chooser(self.valid[t], everywhere[t])
            given = (self.cell, w, a, only_valid(h, 0), only_valid(c, 0))
            if is_declared:
                step = declared(*given, self.valid[t], evaluator)
            else:
                step = STEPS[self.cell.name](*given, hook(a, self.valid[t]) if hook else with_slope)
            y[t] = only_valid(step.h, 0)
            h, c = only_valid(step.h, h), only_valid(step.c, c)
            if self.tape is not None and step.back:
                self.tape.append((t, step.back))
        return y, h, c

    def backward(self, dy: Array, dh: Array, dc: Array) -> tuple[Array, Array, Array, Weights]:
        w, (steps, batch, inputs) = self.weights, self.x.shape
        grads = w.map(np.zeros_like).arrays()
        width = inputs if w.weight_ih is None else len(w.weight_ih)
        da = np.zeros_like(dy, shape=(steps, batch, width))
        for t, back in reversed(self.tape or []):
            valid = self.valid[t]
            da[t], dh_old, dc_old = back(
                np.where(valid, dh + dy[t], 0), np.where(valid, dc, 0), grads
            )
            dh, dc = np.where(valid, dh_old, dh), np.where(valid, dc_old, dc)
        da = da.reshape(-1, width)
        if w.bias_ih is not None:
            grads["bias_ih"] += da.sum(axis=0)
        if w.weight_ih is None:
            return da.reshape(self.x.shape), dh, dc, Weights(**grads)
        grads["weight_ih"] += da.T @ self.x.reshape(-1, inputs)
        return (da @ w.weight_ih).reshape(self.x.shape), dh, dc, Weights(**grads)


def _chooser(valid: Array, everywhere: bool) -> Callable[[Array, Array | int], Array]:
    return lambda new, old: new if everywhere else np.where(valid, new, old)


class ReferenceKernel:
    """The plain equations, in the type and on the device of the weights and of x.

    `hook` changes the arithmetic of a classic cell, and `evaluator` that of a declared one.
    """

    def __init__(self, rnn: RNN, hook: Hook | None = None, evaluator: Evaluator = EXACT) -> None:
        self._rnn = rnn
        self._hook = hook
        self._evaluator = evaluator

    def __call__(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> Outputs:
        return self._forward(x, h0, c0, lengths, None, record=False)[0]

    def vjp(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        dropout_seed: int | None,
    ) -> tuple[Outputs, KernelPullback]:
        if reason := why_no_gradient(*self._rnn.cells):
            raise UnsupportedError(reason)
        return self._forward(x, h0, c0, lengths, dropout_seed, record=True)

    @np.errstate(all="ignore")
    def _forward(
        self,
        x: Array,
        h0: Array | None,
        c0: Array | None,
        lengths: Array | None,
        dropout_seed: int | None,
        record: bool,
    ) -> tuple[Outputs, KernelPullback]:
        rnn, (steps, batch, _) = self._rnn, x.shape
        ends = np.full(batch, steps) if lengths is None else lengths
        valid = np.asarray(np.arange(steps)[:, None, None] < ends[:, None], like=x)
        h, c = self._states(x, h0, c0)
        y, layers = np.where(valid, x, 0), []
        for layer, weights in enumerate(rnn.weights):
            mask = None
            if layer and rnn.dropout and dropout_seed is not None:
                mask = dropout_mask(y, rnn.dropout, dropout_seed, layer - 1)
                y = apply_dropout(y, mask, rnn.dropout)
            passes, halves = [], []
            for direction, (cell, reverse) in enumerate(zip(rnn.cells, rnn.reversed, strict=True)):
                own = layer * rnn.num_directions + direction
                passes.append(_Pass(cell, weights[direction], y, valid, [] if record else None))
                half, h[own], c[own] = passes[-1].forward(
                    h[own].copy(), c[own].copy(), reverse, self._hook, self._evaluator
                )
                halves.append(half)
            y = np.concatenate(halves, axis=2)
            if record:
                layers.append((passes, mask))
        return Outputs(y, h, c if rnn.has_cell_state else None), (
            lambda dy, dh, dc: self._backward(layers, dy, dh, dc)
        )

    @np.errstate(all="ignore")
    def _backward(
        self,
        layers: list[tuple[list[_Pass], Array | None]],
        dy: Array,
        dh_last: Array | None,
        dc_last: Array | None,
    ) -> Gradients:
        rnn, width = self._rnn, self._rnn.state_size
        dh, dc = self._states(dy, dh_last, dc_last)
        weights: list[tuple[Weights, ...]] = []
        for layer, (passes, mask) in reversed(list(enumerate(layers))):
            dx, gradients = np.zeros_like(passes[0].x), []
            for direction, each in enumerate(passes):
                own = layer * rnn.num_directions + direction
                half = dy[:, :, direction * width : (direction + 1) * width]
                dx_own, dh[own], dc[own], gradient = each.backward(half, dh[own], dc[own])
                dx += dx_own
                gradients.append(gradient)
            dy = dx if mask is None else apply_dropout(dx, mask, rnn.dropout)
            weights.insert(0, tuple(gradients))
        return Gradients(dy, dh, dc if rnn.has_cell_state else None, tuple(weights))

    def _states(self, sequence: Array, h: Array | None, c: Array | None) -> tuple[Array, Array]:
        """Copies of the states, with zeros for those omitted."""
        rnn = self._rnn
        rows = (rnn.num_layers * rnn.num_directions, sequence.shape[1])
        return (
            np.zeros_like(sequence, order="C", shape=(*rows, rnn.state_size))
            if h is None
            else h.copy(),
            np.zeros_like(sequence, order="C", shape=(*rows, rnn.c_size))
            if c is None
            else c.copy(),
        )
