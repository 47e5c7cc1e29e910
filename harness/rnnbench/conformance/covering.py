"""Which `activation_error` a kernel would have to declare, for its misses to be within bounds."""

from collections.abc import Sequence
from dataclasses import replace

from rnnbench.conformance.calling import Observation
from rnnbench.problems.problem import Problem
from rnnops.implementation import MOST_ACTIVATION_ERROR

_ROUND_VALUES = [float(f"{digit}e{power}") for power in range(-15, -1) for digit in (1, 2, 3, 5)]
_FIRST_GUESS = 1e-4
_USUAL_MARGIN = 0.3  # of a kernel that declares its true error; a tighter fit fails on other seeds
_MOST_TRIES = 3


def covering_error(problems: Sequence[Problem], missed: Sequence[Observation]) -> float:
    """A round value that was tried and leaves some room, or 0 if none will do."""

    def margin_under(error: float) -> float:
        expectations = {
            index: replace(problems[index], activation_error=error).expect()
            for index in {each.problem for each in missed}
        }
        found = [expectations[e.problem].judge(e.outputs, e.gradients) for e in missed]
        return max(each.margin if each.judged else float("inf") for each in found)

    declared = problems[0].activation_error
    guess = max(_FIRST_GUESS, declared)
    needed = guess * margin_under(guess) / _USUAL_MARGIN  # bounds grow in step with the error
    if needed * _USUAL_MARGIN > MOST_ACTIVATION_ERROR:
        return 0.0
    least = min(needed, MOST_ACTIVATION_ERROR)
    values = [each for each in _ROUND_VALUES if declared < each and least <= each]
    return next((each for each in values[:_MOST_TRIES] if margin_under(each) <= 1), 0.0)
