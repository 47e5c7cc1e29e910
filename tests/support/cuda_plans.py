"""Planners that force each path of the CUDA kernels at sizes where the cost model would not."""

import random
from functools import cache

from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.plan import candidates
from rnnops.cuda.problem import problems_for
from rnnops.cuda.variants import tile_choices

PATHS = ("block", "cluster", "grid", "streamed", "stepwise", "scan")


def _path_of(tiles):
    return "streamed" if tiles.streamed else tiles.exchange.value


def built_paths(equations):
    if not equations.recurrent:
        return ["scan"]
    return [*dict.fromkeys(map(_path_of, tile_choices(equations))), "stepwise"]


def problems_of(rnn, precision="float32"):
    sizes = rnn.hidden_size, rnn.projection_size
    number = FORMATS[precision]
    return problems_for(rnn.cells, rnn.reversed, rnn.has_peepholes, *sizes, number, rnn.heads)


def plans_on(path, problem, batch, limits, chunks=None):
    if path in ("stepwise", "scan"):
        return [None] if path in built_paths(problem.equations) else []
    plans = candidates(problem, batch, limits)
    return [p for p in plans if _path_of(p.tiles) == path and chunks in (None, p.chunks)]


@cache
def forcing(path, chunks=None):
    """Any plan on this path, and the same one for the same problem. There must be one."""

    def planner(problem, steps, batch, limits):
        plans = plans_on(path, problem, batch, limits, chunks)
        assert plans, f"no {path} plan fits {problem.equations.name} of {problem.width} units"
        return random.Random(repr((problem, batch))).choice(plans)

    return planner


def paths_taken(launches):
    """By the kernels that were launched, whatever the planner was asked for."""
    taken = set()
    for launch, grid in launches:
        macros = dict(launch.variant.macros)
        if "PASS" in macros:
            path = macros.get("EXCHANGE", launch.variant.source.removesuffix(".cu"))
            assert path not in ("cluster", "grid") or grid[0] > 1, "one block exchanges nothing"
            taken.add("streamed" if macros.get("STREAMED") == "1" else path)
    return taken
