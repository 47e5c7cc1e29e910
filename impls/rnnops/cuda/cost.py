"""Choosing a plan, by a model of its time.

Each term counts something that a step does. Its price, in nanoseconds, is a non-negative
least-squares fit to the times of plans for random sizes on an H100: see benchmarks/gpu_plans.py.
"""

from collections import defaultdict
from functools import lru_cache

from rnnops.cuda.arguments import CHUNK_BYTES, FLOAT32
from rnnops.cuda.plan import WARP, Limits, Plan, candidates
from rnnops.cuda.problem import LayerProblem, pieces
from rnnops.cuda.variants import Exchange

PRICES: dict[str, float] = {
    "backward": 15.0,
    "block round": 130.0,
    "cluster block": 7.1,
    "cluster chunk": 0.25,
    "cluster round": 140.0,
    "cluster turn": 50.0,
    "grid block": 3.4,
    "grid chunk": 0.46,
    "grid round": 550.0,
    "host call": 7400.0,
    "scalar chunk": 2.4,
    "scalar product": 5.4e-05,
    "scalar row": 22.0,
    "scalar warp": 4.3,
    "set": 420.0,
    "site warp": 12.0,
    "slice": 0.87,
    "stepwise byte": 0.0005,
    "stepwise round": 7900.0,
    "stepwise site": 0.012,
    "streamed byte": 8e-05,
    "tensor load": 0.11,
    "tensor pass": 6.8,
    "tensor product": 1.9e-06,
    "tensor warp": 14.0,
    "uncached byte": 0.00015,
}
_GRID_LAUNCH = 4000  # clearing the vectors, and a cooperative launch
_LOADED_CHUNK = 0.16  # into a block's registers, before the first step
_SCHEDULERS = 4  # warps that one multiprocessor issues from at once
_CACHED_SHARE = 0.48  # of the L2 cache, in which weights stay from one step to the next


@lru_cache(maxsize=1024)
def best_plan(problem: LayerProblem, steps: int, batch: int, limits: Limits) -> Plan | None:
    """The fastest persistent plan, or None if going step by step is faster or all that fits."""
    plans = [*candidates(problem, batch, limits), None]
    return min(plans, key=lambda plan: nanoseconds(problem, plan, steps, batch, limits))


def nanoseconds(
    problem: LayerProblem, plan: Plan | None, steps: int, batch: int, limits: Limits
) -> float:
    total = steps * _price(step_terms(problem, plan, batch, limits))
    if plan is None:
        return total + PRICES["host call"]
    launch = _GRID_LAUNCH if plan.exchange is Exchange.GRID else 0
    return total + plan.waves * (launch + _LOADED_CHUNK * plan.threads * plan.chunks)


def step_terms(
    problem: LayerProblem, plan: Plan | None, batch: int, limits: Limits
) -> dict[str, float]:
    if plan is None:
        return _stepwise_step(problem, batch)
    return {name: plan.waves * count for name, count in _step(problem, plan, limits).items()}


def _price(terms: dict[str, float]) -> float:
    return sum(PRICES[name] * count for name, count in terms.items())


def _step(problem: LayerProblem, plan: Plan, limits: Limits) -> dict[str, float]:
    counts: dict[str, float] = defaultdict(float)
    sites, exchange = plan.rows * plan.units, plan.exchange.value
    site_warps = pieces(sites, WARP)
    for matrix, tiling in zip(problem.matrices, plan.tilings, strict=True):
        warps = pieces(tiling.threads, WARP)
        turns = pieces(warps, _SCHEDULERS)
        if problem.number == FLOAT32:
            counts["scalar chunk"] += plan.rows * turns * plan.chunks
            counts["scalar warp"] += plan.rows * warps
            counts["scalar row"] += plan.rows * plan.sets
        else:
            counts["tensor load"] += plan.rows * warps * plan.chunks
            counts["tensor pass"] += pieces(plan.rows, 8) * plan.sets * plan.chunks
            counts["tensor warp"] += pieces(plan.rows, 8) * warps
        counts["slice"] += matrix.gates * tiling.slices
        counts["site warp"] += site_warps * problem.equations.gates
        counts[f"{exchange} round"] += 1
        if plan.exchange is not Exchange.BLOCK:
            received = plan.rows * problem.pitch(matrix) // problem.per_chunk
            counts[f"{exchange} chunk"] += received
            counts[f"{exchange} block"] += plan.blocks
            if plan.exchange is Exchange.CLUSTER:
                counts["cluster turn"] += pieces(received, plan.threads)
    counts["backward"] = problem.backward
    streamed = (plan.sets - 1) * plan.threads * plan.chunks
    counts["set"] = plan.sets - 1
    in_all = streamed * CHUNK_BYTES * plan.blocks * plan.chains
    counts["streamed byte"] = in_all * plan.groups
    counts["uncached byte"] = max(0, in_all - _CACHED_SHARE * limits.cache_bytes)
    return counts


def _stepwise_step(problem: LayerProblem, batch: int) -> dict[str, float]:
    """The host's launches and the device's work overlap, so only the longer counts."""
    weights = problem.chains * sum(each.outputs * each.depth for each in problem.matrices)
    rounds = len(problem.matrices)
    host: dict[str, float] = {"host call": rounds * (1 + problem.chains)}
    device: dict[str, float] = {
        "stepwise round": rounds * problem.chains,
        "stepwise byte": weights * problem.number.size,
        "scalar product" if problem.number == FLOAT32 else "tensor product": weights * batch,
        "stepwise site": problem.chains * batch * problem.width * (1 + problem.backward),
    }
    return max(host, device, key=_price)
