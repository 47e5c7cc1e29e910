"""Which implementations are handed the kinds of RNN that came after release 0.3.0."""

from rnnbench.problems.problem import Problem
from rnnops import Implementation


def opted_in(implementation: Implementation, problem: Problem) -> Implementation:
    """A user who names a cell or a token asks their own kernel about it, `extended` or not."""
    is_ours = type(implementation).__module__.partition(".")[0] in ("rnnops", "rnnbench")
    if is_ours or not problem.requested or not getattr(problem.rnn, "extension", None):
        return implementation
    from rnnops.implementation import Extended  # a gate's base may have an rnnops without it

    return Extended(implementation)
