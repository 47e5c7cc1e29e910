"""Choosing a plan, by a model of its time in clock cycles."""

from functools import lru_cache

from rnnops.cuda.arguments import FLOAT32
from rnnops.cuda.plan import WARP, Limits, Plan, Tiling, candidates
from rnnops.cuda.problem import Matrix, Problem, pieces
from rnnops.cuda.variants import Exchange

_SCHEDULERS = 4  # warps that one multiprocessor issues from at once


@lru_cache(maxsize=1024)
def best_plan(problem: Problem, steps: int, batch: int, limits: Limits) -> Plan | None:
    """The fastest persistent plan, or None if going step by step is faster or all that fits."""
    plans = candidates(problem, batch, limits)
    best = min(plans, key=lambda plan: cycles(problem, plan, steps), default=None)
    if best and cycles(problem, best, steps) < _stepwise_cycles(problem, steps, batch, limits):
        return best
    return None


def cycles(problem: Problem, plan: Plan, steps: int) -> float:
    rounds = zip(problem.matrices, plan.tilings, strict=True)
    step = sum(_round_cycles(problem, plan, matrix, tiling) for matrix, tiling in rounds)
    loading = plan.threads * plan.chunks * 0.4
    launch = 6000 if plan.exchange is Exchange.GRID else 0
    return plan.waves * (steps * step + loading + launch)


def _round_cycles(problem: Problem, plan: Plan, matrix: Matrix, tiling: Tiling) -> float:
    warps = pieces(tiling.threads, WARP)
    if problem.number == FLOAT32:
        product = plan.rows * (pieces(warps, _SCHEDULERS) * (4.5 * plan.chunks + 14) + 40)
    else:
        product = pieces(plan.rows, 8) * (plan.chunks * max(2 * warps, 8) + 80)
    site_turns = pieces(plan.rows * plan.units, WARP * _SCHEDULERS)
    sites = 300 + site_turns * (100 + 3 * matrix.gates * tiling.slices)
    received = plan.rows * matrix.depth * problem.number.size
    latency = {Exchange.BLOCK: 0, Exchange.CLUSTER: 350, Exchange.GRID: 1100}[plan.exchange]
    return product + sites + (latency and latency + received / 24 + 2 * plan.blocks)


def _stepwise_cycles(problem: Problem, steps: int, batch: int, limits: Limits) -> float:
    per_cycle = limits.multiprocessors * (75 if problem.number == FLOAT32 else 1500)
    step = 0.0
    for matrix in problem.matrices:
        weights = problem.directions * matrix.outputs * matrix.depth
        product = max(weights * batch / per_cycle, weights * problem.number.size / 1500)
        step += max(product + 10000, 12000 * (1 + problem.directions))  # or the host's launches
    return steps * step + 12000
