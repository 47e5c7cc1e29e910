"""Weights that are ignored, rounded, or read in another layout."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rnnbench.conformance.mistakes.changes import (
    BY_GATE,
    Mistakes,
    gate_orders,
    other_orders,
    swaps_of,
    with_arrays,
    with_mantissa,
    with_weights,
)
from rnnbench.problems.problem import Problem
from rnnops import (
    Weights,
)
from rnnops.arrays import Array
from rnnops.formats.gates import GATE_ORDERS, reorder


def of_biases(problem: Problem) -> Mistakes:
    rnn = problem.rnn
    if not rnn.has_bias:
        return
    for text, names in (
        ("the recurrent bias has", ("bias_hh",)),
        ("the input bias has", ("bias_ih",)),
        ("the biases have", ("bias_ih", "bias_hh")),
    ):
        yield f"{text} no effect", with_arrays(problem, names, np.zeros_like)

    def swapped(w: Weights) -> Weights:
        return replace(w, bias_ih=w.bias_hh, bias_hh=w.bias_ih)

    def merged(w: Any) -> Any:
        return replace(w, bias_ih=w.bias_ih + w.bias_hh, bias_hh=0 * w.bias_hh)

    if rnn.cell.recurrent:
        yield "the two biases are swapped", with_weights(problem, swapped)
        yield "the two biases are added up front", with_weights(problem, merged)
    if "f" in rnn.cell.gates:
        one = np.repeat([gate == "f" for gate in rnn.cell.gates], rnn.hidden_size)
        yield "1 is added to the forget gate", with_arrays(problem, ("bias_ih",), one.__add__)


def of_layouts(problem: Problem) -> Mistakes:
    rnn, gates = problem.rnn, len(problem.rnn.cell.gates)
    for order, name in gate_orders(rnn.cell):
        read = partial(reorder, source=order, target=rnn.cell.gates)
        yield f"matches gate order {name}", _by_gate(problem, read)
        yield f"the biases match gate order {name}", with_arrays(problem, BY_GATE[2:], read)
    known = {name: each.peepholes for name, each in GATE_ORDERS.items()}
    for order, name in other_orders("ifo", known) if rnn.has_peepholes else ():
        read = partial(reorder, source=order, target="ifo")
        yield f"matches peephole order {name}", with_arrays(problem, ("peepholes",), read)

    def transposed(matrix: Array) -> Array:
        return matrix.reshape(matrix.shape[::-1]).T

    def blocks_transposed(matrix: Array) -> Array:
        return np.concatenate([transposed(block) for block in np.split(matrix, gates)])

    def interleaved(array: Array) -> Array:
        return array.reshape(-1, gates, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape)

    for name in ("weight_hh", "weight_ih", "projection"):
        yield f"{name} is read transposed", with_arrays(problem, (name,), transposed)
    for name in ("weight_hh", "weight_ih"):
        text = f"each gate's block of {name} is read transposed"
        yield text, with_arrays(problem, (name,), blocks_transposed)
    yield (
        "the gates are read interleaved, unit by unit",
        _by_gate(problem, interleaved),
    )
    steps, batch, inputs = problem.x.shape
    batch_major = problem.x.reshape(batch, steps, inputs).swapaxes(0, 1)
    yield "x is read batch first", replace(problem, x=batch_major)


def _by_gate(problem: Problem, change: Callable[[Array], Array]) -> Problem:
    """Projected input stands by gate too."""
    changed = with_arrays(problem, BY_GATE, change)
    return replace(changed, x=change(problem.x.T).T) if problem.rnn.projected else changed


def of_heads(problem: Problem) -> Mistakes:
    rnn = problem.rnn
    gates, heads, size = len(rnn.cell.gates), rnn.heads, rnn.head_size
    if heads == 1:
        return

    def reading_first_head(weights: Weights) -> Weights:
        assert weights.weight_hh is not None
        wide = np.pad(weights.weight_hh, [(0, 0), (0, rnn.hidden_size - size)])
        return replace(weights, weight_hh=wide)

    def blocks(shape: tuple[int, ...], *axes: int) -> Callable[[Array], Array]:
        """An array that is read as of this shape, and then put into the right order."""
        return lambda array: array.reshape(shape).transpose(axes).reshape(array.shape)

    weights = tuple(tuple(map(reading_first_head, layer)) for layer in rnn.weights)
    text = "the heads have no effect: every unit multiplies the first head's h"
    yield text, replace(problem, rnn=replace(rnn, weights=weights, heads=1))
    for text, read in (
        (
            "each head's block of weight_hh is read transposed",
            blocks((gates, heads, size, size), 0, 1, 3, 2),
        ),
        ("weight_hh is read head first", blocks((heads, gates, size, size), 1, 0, 2, 3)),
        (
            "weight_hh is read as [heads, inputs, gates, units]",
            blocks((heads, size, gates, size), 2, 0, 3, 1),
        ),
    ):
        yield text, with_arrays(problem, ("weight_hh",), read)
    yield (
        "the gates are read head by head",
        _by_gate(problem, blocks((heads, gates, size, -1), 1, 0, 2, 3)),
    )


def of_vectors(problem: Problem) -> Mistakes:
    names = problem.rnn.cell.vectors

    def with_vectors(change: Callable[[Array], Array]) -> Problem:
        return with_arrays(problem, ("vectors",), change)

    def setting(index: int, value: float, vectors: Array) -> Array:
        return np.where(np.arange(len(names))[:, None] == index, value, vectors)

    for index, name in enumerate(names):
        for neutral in (0, 1):  # one that is added, or one that multiplies
            yield f"the vector {name} has no effect", with_vectors(partial(setting, index, neutral))
    for order, swapped in swaps_of(names):
        yield (
            f"the vectors {swapped} are swapped",
            with_vectors(partial(reorder, source=order, target=names)),
        )
    if names:
        yield "the vectors have no effect", with_vectors(np.zeros_like)
        yield (
            "the vectors are read unit by unit",
            with_vectors(lambda each: each.reshape(-1, len(names)).T),
        )


def of_rounding(problem: Problem) -> Mistakes:
    for name, bits in (("bfloat16", 8), ("float16 or TF32", 11)):
        rounded = partial(with_mantissa, bits=bits)
        for which, names in (("weights", BY_GATE), ("matrices", BY_GATE[:2])):
            yield f"the {which} are rounded to {name}", with_arrays(problem, names, rounded)
