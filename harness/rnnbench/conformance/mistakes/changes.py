"""The ways to change a problem, or its answer, from which the mistakes are made."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations, permutations
from typing import Any, TypeAlias

import numpy as np

from rnnbench.problems.problem import Answer, Problem
from rnnops import (
    Cell,
    Outputs,
    Weights,
)
from rnnops.arrays import Array
from rnnops.formats.gates import GATE_ORDERS
from rnnops.reference.cells import Act

# What to tell the user, and the changed problem or a way to the changed answer.
Mistake: TypeAlias = tuple[str, Problem | Callable[[], Answer]]
Mistakes: TypeAlias = Iterator[Mistake]

_MOST_PERMUTED = 4  # gates; of more, only each two are exchanged
BY_GATE = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def with_cell(problem: Problem, change: Callable[[Any], Cell]) -> Problem:
    rnn = problem.rnn
    reverse_cell = rnn.reverse_cell and change(rnn.reverse_cell)
    return replace(problem, rnn=replace(rnn, cell=change(rnn.cell), reverse_cell=reverse_cell))


def with_options(problem: Problem, **options: Any) -> Problem:
    return with_cell(problem, lambda cell: replace(cell, **options))


def with_weights(problem: Problem, change: Callable[[Weights], Weights]) -> Problem:
    weights = tuple(tuple(map(change, layer)) for layer in problem.rnn.weights)
    return replace(problem, rnn=replace(problem.rnn, weights=weights))


def with_changed_arrays(
    weights: Weights, names: tuple[str, ...], change: Callable[[Array], Array]
) -> Weights:
    arrays = weights.arrays()
    return Weights(**arrays | {name: change(arrays[name]) for name in names if name in arrays})


def with_arrays(problem: Problem, names: tuple[str, ...], change: Any) -> Problem:
    return with_weights(problem, lambda weights: with_changed_arrays(weights, names, change))


def with_states(problem: Problem, change: Callable[[Array], Array]) -> Problem:
    h0, c0 = (None if state is None else change(state) for state in (problem.h0, problem.c0))
    return replace(problem, h0=h0, c0=c0)


def with_act(problem: Problem, act: Act) -> Callable[[], Answer]:
    return lambda: problem.solve(lambda product, valid: act)


def then(problem: Problem, change: Callable[[Outputs], Outputs]) -> Callable[[], Answer]:
    return lambda: (change(problem.solve()[0]), None)


def swaps_of(names: Sequence[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """The order with each two exchanged, and words for those two."""
    for first, second in combinations(names, 2):
        other = {first: second, second: first}
        yield tuple(other.get(name, name) for name in names), f"{first} and {second}"


def other_orders(own: Sequence[str], known: dict[str, str]) -> Iterator[tuple[Sequence[str], str]]:
    """Each other order of the gates, and its name."""
    swaps = (order for order, _ in swaps_of(own))
    for order in permutations(own) if len(own) <= _MOST_PERMUTED else swaps:
        users = [name for name, theirs in known.items() if tuple(theirs) == order]
        if order != tuple(own):
            yield order, ",".join(order) + (f" (as in {', '.join(users)})" if users else "")


def gate_orders(cell: Cell) -> Iterator[tuple[Sequence[str], str]]:
    formats = {} if cell.traits.declared else GATE_ORDERS
    return other_orders(cell.gates, {name: str(each.of(cell)) for name, each in formats.items()})


def with_mantissa(array: Array, bits: int) -> Array:
    """Rounded to this many significant bits."""
    mantissa, exponent = np.frexp(array)
    rounded: Array = np.ldexp(np.round(mantissa * 2**bits), exponent - bits)
    return rounded
