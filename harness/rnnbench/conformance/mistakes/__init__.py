"""Known mistakes. Each changes a problem, or its answer, into what a kernel that made it gives."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rnnbench.conformance.mistakes import sequences, weights
from rnnbench.conformance.mistakes.changes import Mistakes, then, with_act, with_mantissa
from rnnbench.conformance.mistakes.gradients import gradient_mistakes
from rnnbench.conformance.mistakes.options import of_options
from rnnbench.problems.problem import Problem
from rnnops import Activation, LSTMCell, Outputs
from rnnops.arrays import Array
from rnnops.reference.activations import Activated, with_slope

__all__ = ["conventions", "forward_mistakes", "gradient_mistakes", "with_mantissa"]

_ZEROED = "a row with no steps gets a zero state"
_REPEATED = "y repeats a row's last output in the padding"
_FAMILIES = (
    *(of_options, sequences.of_lengths),
    *(weights.of_biases, weights.of_layouts, weights.of_heads, weights.of_vectors),
    *(sequences.of_states, sequences.of_further_states, sequences.of_directions),
    weights.of_rounding,
)


def forward_mistakes(problem: Problem) -> Mistakes:
    """Those that could apply, the likelier first."""
    for family in _FAMILIES:
        yield from family(problem)
    for first, changed in of_options(problem):  # whoever ignores one option often ignores two
        if first.endswith("no effect") and isinstance(changed, Problem):
            for second, mistake in (*of_options(changed), *sequences.of_lengths(changed)):
                if second.endswith("no effect"):
                    yield f"{first}, and {second}", mistake


def conventions(problem: Problem, cuts: Sequence[int] = ()) -> Mistakes:
    """Other answers to what the specifications leave open.

    At each of `cuts` another call takes over, in which a row that has ended has no steps.
    """
    steps, ends = np.arange(len(problem.x))[:, None], problem.ends
    idle = (ends <= max(cuts, default=0))[:, None]
    borders = np.array([0, *cuts, len(problem.x)])

    def zeroed(outputs: Outputs) -> Outputs:
        y, h, c = outputs
        return Outputs(y, np.where(idle, 0, h), None if c is None else np.where(idle, 0, c))

    def repeated(until: Array | int, outputs: Outputs) -> Outputs:
        last = np.take_along_axis(outputs.y, np.minimum(steps, ends - 1).clip(0)[:, :, None], 0)
        return outputs._replace(y=np.where((steps < until)[:, :, None], last, 0))

    def both(padding: Callable[[Outputs], Outputs], outputs: Outputs) -> Outputs:
        return zeroed(padding(outputs))

    def clipping_all(activation: Activation, pre: Array, _: float | None) -> Activated:
        return with_slope(activation, pre, getattr(problem.rnn.cell, "clip", None))

    if idle.any():
        yield _ZEROED, then(problem, zeroed)
    if not problem.valid.all():
        end_of_last_call = borders[np.searchsorted(borders, ends)]
        for until in (len(problem.x), end_of_last_call)[: 1 + bool(cuts)]:
            yield _REPEATED, then(problem, partial(repeated, until))
            if idle.any():
                both_ways = partial(both, partial(repeated, until))
                yield f"{_ZEROED}, and {_REPEATED}", then(problem, both_ways)
    if isinstance(problem.rnn.cell, LSTMCell) and problem.rnn.cell.clip:
        yield "clip also bounds the output activation's input", with_act(problem, clipping_all)
