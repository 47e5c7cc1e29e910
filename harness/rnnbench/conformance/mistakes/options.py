"""Options and activations that are ignored or misread."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from functools import partial
from itertools import permutations
from typing import Any

import numpy as np

from rnnbench.conformance.mistakes.changes import (
    BY_GATE,
    Mistakes,
    with_act,
    with_arrays,
    with_cell,
    with_options,
)
from rnnbench.problems.cells import chosen_options
from rnnbench.problems.problem import Problem
from rnnops import (
    Activation,
    DarknetCell,
    GRUCell,
    InputError,
    LSTMCell,
)
from rnnops.arrays import Array
from rnnops.formats.gates import reorder
from rnnops.reference.activations import Activated, with_slope


def of_options(problem: Problem) -> Mistakes:
    rnn, cell = problem.rnn, problem.rnn.cell
    if problem.dropout_seed is not None:
        yield "dropout has no effect", replace(problem, dropout_seed=None)
    if cell.traits.declared:
        usual = {each.name: each.default for each in fields(cell) if each.default is not MISSING}
        for name in (each for each in chosen_options(cell) if each in usual):
            with suppress(InputError):  # the option may decide what weights there are
                changed = with_options(problem, **{name: usual[name]})
                yield f"the option {name} has no effect", changed
        return
    if rnn.has_peepholes:
        yield "the peepholes have no effect", with_arrays(problem, ("peepholes",), np.zeros_like)
        for index, gate in enumerate("ifo"):
            without = partial(np.multiply, np.arange(3)[:, None] != index)
            text = f"the peephole of gate {gate} has no effect"
            yield text, with_arrays(problem, ("peepholes",), without)
    if clip := getattr(cell, "clip", None):
        yield "clip has no effect", with_options(problem, clip=None)

        def from_above(activation: Activation, pre: Array, bound: float | None) -> Activated:
            return with_slope(activation, np.minimum(pre, clip) if bound else pre, None)

        def sparing(spared: Activation, activation: Activation, pre: Array, bound: Any) -> Any:
            return with_slope(activation, pre, None if activation == spared else bound)

        yield "clip bounds only from above", with_act(problem, from_above)
        for option, spared in zip(cell.activation_options()[:2], cell.activations, strict=False):
            yield f"clip does not bound {option}", with_act(problem, partial(sparing, spared))
    if isinstance(cell, LSTMCell) and cell.coupled:
        yield "coupling the gates has no effect", with_options(problem, coupled=False)
        from_f = with_arrays(problem, BY_GATE, _negating(1, rnn.hidden_size))
        from_f = with_arrays(from_f, BY_GATE, partial(reorder, source="figo", target="ifgo"))
        yield "the gates are coupled as i = 1 - f", from_f
    if isinstance(cell, GRUCell):
        other = "before" if cell.reset_after else "after"
        text = f"matches the other GRU form, with the reset {other} the product"
        yield text, with_options(problem, reset_after=not cell.reset_after)
        text = "the update gate is inverted: h = z * n + (1 - z) * h"
        yield text, with_arrays(problem, BY_GATE, _negating(1, rnn.hidden_size))
    if isinstance(cell, DarknetCell) and cell.shortcut:
        yield "the shortcut has no effect", with_options(problem, shortcut=False)
    if rnn.projection_size:
        first_units = with_arrays(problem, ("projection",), lambda each: np.eye(*each.shape))
        yield "the projection has no effect: h is cut to its width", first_units
    yield from _activations(problem)


def _negating(gate: int, hidden: int) -> Callable[[Array], Array]:
    """A sigmoid of the negated input is one minus the sigmoid."""

    def negate(array: Array) -> Array:
        array = array.copy()
        array[gate * hidden : (gate + 1) * hidden] *= -1
        return array

    return negate


def _activations(problem: Problem) -> Mistakes:
    rnn, cell = problem.rnn, problem.rnn.cell
    options = cell.activation_options()
    usual = dict(zip(options, type(cell)().activations, strict=True))
    if rnn.reverse_cell:
        text = "the reverse direction uses the forward one's activations"
        yield text, replace(problem, rnn=replace(rnn, reverse_cell=None))
    if any(each.activations != tuple(usual.values()) for each in rnn.cells):
        yield "the choice of activations has no effect", with_options(problem, **usual)
        for option, default in usual.items():
            yield f"{option} has no effect", with_options(problem, **{option: default})

        def by_kind(cell: Any) -> Any:
            return replace(cell, **{option: getattr(cell, option).kind for option in options})

        yield "the activations' alpha and beta have no effect", with_cell(problem, by_kind)
    for first, second in permutations(options, 2):
        other = {first: getattr(cell, second)}
        yield f"{second} is used in place of {first}", with_options(problem, **other)
        swapped = with_options(problem, **other, **{second: getattr(cell, first)})
        yield f"{' and '.join(sorted((first, second)))} are swapped", swapped
    for option in options:
        yield f"{option} is left out", with_options(problem, **{option: "affine"})
        if getattr(cell, option).kind == "sigmoid":
            hard = with_options(problem, **{option: "hard_sigmoid"})
            yield f"{option} is a hard sigmoid", hard
