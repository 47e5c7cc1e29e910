"""Choosing a plan, by a model of its time.

Each term counts something that a step does. Its price, in nanoseconds, is a non-negative
least-squares fit to the times of plans for random sizes on an H100: see benchmarks/gpu_plans.py.
"""

from collections import defaultdict
from functools import lru_cache

from rnnops.cuda.arguments import CHUNK_BYTES, FLOAT32
from rnnops.cuda.plan import WARP, Limits, Plan, candidates
from rnnops.cuda.problem import Problem, pieces, round_up
from rnnops.cuda.variants import Exchange

PRICES: dict[str, float] = defaultdict(
    float,
    {
        "backward": 89.0,
        "block round": 180.0,
        "cluster chunk": 0.18,
        "cluster round": 180.0,
        "cluster turn": 59.0,
        "grid chunk": 0.62,
        "grid round": 600.0,
        "host call": 7100.0,
        "scalar chunk": 2.4,
        "scalar product": 5.9e-05,
        "scalar warp": 5.6,
        "site warp": 11.0,
        "slice": 0.5,
        "stepwise byte": 0.0003,
        "stepwise round": 8400.0,
        "stepwise site": 0.025,
        "streamed chunk": 0.18,
        "tensor chunk": 0.9,
        "tensor load": 0.2,
        "tensor product": 1.2e-06,
        "tensor warp": 9.2,
        "uncached byte": 0.00023,
        "set": 500,
    },
)
_GRID_LAUNCH = 4000  # clearing the vectors, and a cooperative launch
_SCHEDULERS = 4  # warps that one multiprocessor issues from at once
_CACHED_BYTES = 32 << 20  # of weights that stay in the L2 cache from one step to the next


@lru_cache(maxsize=1024)
def best_plan(problem: Problem, steps: int, batch: int, limits: Limits) -> Plan | None:
    """The fastest persistent plan, or None if going step by step is faster or all that fits."""
    plans = [*candidates(problem, batch, limits), None]
    return min(plans, key=lambda plan: nanoseconds(problem, plan, steps, batch))


def nanoseconds(problem: Problem, plan: Plan | None, steps: int, batch: int) -> float:
    total = steps * _price(step_terms(problem, plan, batch))
    if plan is None:
        return total + PRICES["host call"]
    launch = _GRID_LAUNCH if plan.exchange is Exchange.GRID else 0
    return total + plan.waves * (launch + PRICES["streamed chunk"] * plan.threads * plan.chunks)


def step_terms(problem: Problem, plan: Plan | None, batch: int) -> dict[str, float]:
    if plan is None:
        return _stepwise_step(problem, batch)
    return {name: plan.waves * count for name, count in _step(problem, plan).items()}


def _price(terms: dict[str, float]) -> float:
    return sum(PRICES[name] * count for name, count in terms.items())


def _step(problem: Problem, plan: Plan) -> dict[str, float]:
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
            counts["tensor chunk"] += pieces(plan.rows, 8) * warps * plan.chunks
            counts["tensor load"] += plan.rows * warps * plan.chunks
            counts["tensor warp"] += pieces(plan.rows, 8) * warps
        counts["slice"] += matrix.gates * tiling.slice_pitch
        counts["slice of a warp"] += matrix.gates * tiling.slice_pitch * site_warps
        counts["site warp"] += site_warps * len(problem.cells[0].gates)
        counts[f"{exchange} round"] += 1
        if plan.exchange is Exchange.BLOCK:
            counts["site that multiplies"] += round_up(tiling.threads, WARP) + sites > plan.threads
        else:
            received = plan.rows * problem.pitch(matrix) / problem.per_chunk
            counts[f"{exchange} chunk"] += received
            counts[f"{exchange} block"] += plan.blocks
            counts[f"{exchange} turn"] += pieces(int(received), plan.threads)
    counts["backward"] = problem.backward
    streamed = (plan.sets - 1) * plan.threads * plan.chunks
    counts["streamed chunk"], counts["set"] = streamed, plan.sets - 1
    in_all = streamed * CHUNK_BYTES * plan.blocks * plan.directions
    counts["uncached byte"] = max(0, in_all - _CACHED_BYTES)
    return counts


def _stepwise_step(problem: Problem, batch: int) -> dict[str, float]:
    """The host's launches and the device's work overlap, so only the longer counts."""
    weights = problem.directions * sum(each.outputs * each.depth for each in problem.matrices)
    rounds = len(problem.matrices)
    host = {"host call": rounds * (1 + problem.directions)}
    device = {
        "stepwise round": rounds * problem.directions,
        "stepwise byte": weights * problem.number.size,
        "scalar product" if problem.number == FLOAT32 else "tensor product": weights * batch,
        "stepwise site": problem.directions * batch * problem.width * (1 + problem.backward),
    }
    return max(host, device, key=_price)
