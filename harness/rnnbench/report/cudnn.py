"""What a speed-up over `torch-cuda` is a speed-up over.

That peer is torch.nn on the GPU, and so cuDNN with the one algorithm that PyTorch picks. PyTorch
does not say which. It is inferred here by the rules of `get_algo`, in PyTorch's cudnn/RNN.cpp.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from enum import StrEnum

from rnnbench.problems.tokens import Lengths, Recipe, read_token
from rnnbench.report.speed import Board
from rnnbench.results.standings import Mean, Row, mean_of, rankings
from rnnops import InputError

PEER = "torch-cuda"
IN_WORDS = "torch.nn on the GPU"

# By cell, the most units for which the small kernels are picked: going forward, and going back.
_MOST_SMALL_UNITS = {"vanilla": (384, 256), "lstm": (192, 128), "gru": (192, 128)}
_LEAST_MULTIPROCESSORS = 98


class Algorithm(StrEnum):
    STANDARD = "the standard algorithm"
    SMALL = "the persistent kernels for small cells"
    STATIC = "the static persistent kernels"
    MIXED = "one algorithm forward and another back"
    UNKNOWN = "an algorithm that cannot be inferred"


def algorithm(token: str, precision: str, details: Mapping[str, str]) -> Algorithm:
    """`details` are what the run says of PyTorch and the GPU."""
    try:
        recipe = read_token(token)
    except InputError:  # a model's, whose record does not say whether it has a projection
        return Algorithm.UNKNOWN
    if recipe.cell not in _MOST_SMALL_UNITS or details.get(f"{precision} kernels") != "cuDNN":
        return Algorithm.UNKNOWN
    # In bfloat16, small cells take as long as they would with launches at every step.
    if recipe.projection or recipe.lengths is Lengths.RAGGED or precision == "bfloat16":
        return Algorithm.STANDARD
    larger = _for_larger_cells(recipe, details) if precision == "float16" else Algorithm.STANDARD
    limits = _MOST_SMALL_UNITS[recipe.cell][: 1 + recipe.check.trains]
    picked = {Algorithm.SMALL if recipe.hidden <= most else larger for most in limits}
    return picked.pop() if len(picked) == 1 else Algorithm.MIXED


def _for_larger_cells(recipe: Recipe, details: Mapping[str, str]) -> Algorithm:
    hidden, batch = recipe.hidden, recipe.batch
    is_plain = recipe.layers == recipe.directions == 1
    is_whole = hidden % 128 == recipe.inputs % 128 == batch % 8 == 0
    arch = details.get("arch")
    if not (is_plain and is_whole) or hidden > 1024 or batch > 128 or arch in ("sm_75", "sm_86"):
        return Algorithm.STANDARD
    if arch in ("sm_70", "sm_72"):  # these have rules of their own
        return Algorithm.UNKNOWN
    if recipe.cell == "gru" or (recipe.cell == "vanilla" and batch >= 96 and hidden >= 896):
        return Algorithm.STANDARD
    if (count := details.get("multiprocessors", "")).isdecimal():
        return Algorithm.STATIC if int(count) >= _LEAST_MULTIPROCESSORS else Algorithm.STANDARD
    # Releases up to 0.3.0 recorded no count.
    return Algorithm.STATIC if "H100" in details.get("gpu", "") else Algorithm.UNKNOWN


def by_algorithm(board: Board, name: str) -> dict[Algorithm, Mean]:
    """The parts of an implementation's mean. Empty unless it is over this peer."""
    details = next((e.details for e in board.run.entrants if e.implementation == PEER), {})
    rows: dict[Algorithm, list[Row]] = defaultdict(list)
    for row in (each for each in board.ranking.rows if each.best_peer == PEER):
        # Where the peer pads a ragged batch, its call is that of the full one.
        token = row.workload.full_twin if row.standings[PEER].padded else row.workload.token
        rows[algorithm(token, board.ranking.precision, details)].append(row)
    return {each: mean for each in Algorithm if (mean := mean_of(rows[each], name))}


def beside_float16(board: Board) -> Board | None:
    """A bfloat16 board with the peer's float16 times, since its bfloat16 ones flatter a rival."""
    run, ranking = board.run, board.ranking
    if (ranking.device, ranking.precision) != ("cuda", "bfloat16"):
        return None
    recast = tuple(
        replace(each, precision="bfloat16")
        for each in run.measurements
        if each.precision == ("float16" if each.implementation == PEER else "bfloat16")
    )
    for other in rankings(replace(run, measurements=recast)):
        if (other.suite, other.device) == (ranking.suite, "cuda") and PEER in other.peers:
            return replace(board, ranking=other)
    return None
