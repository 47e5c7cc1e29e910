"""Planners that force each path of the CUDA kernels at sizes where the cost model would not."""

import random
from functools import cache

from rnnops.cuda.plan import candidates

PATHS = ("block", "cluster", "grid", "streamed", "stepwise")


def _path_of(plan):
    return "streamed" if plan.sets > 1 else plan.exchange.value


@cache
def forcing(path, seed=0):
    """Any plan of this exchange, else any plan at all; the same one for the same problem."""

    def planner(problem, steps, batch, limits):
        plans = [] if path == "stepwise" else list(candidates(problem, batch, limits))
        plans = [plan for plan in plans if _path_of(plan) == path] or plans
        chooser = random.Random(repr((problem, batch, seed)))
        return chooser.choice(plans) if plans else None

    return planner
