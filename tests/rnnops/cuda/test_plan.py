import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from rnnops import DarknetCell, GRUCell, LiGRUCell, LSTMCell, SLSTMCell, VanillaCell
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.cost import best_plan, step_terms
from rnnops.cuda.plan import Limits, candidates
from rnnops.cuda.problem import problems_for
from rnnops.cuda.variants import MAX_THREADS, Exchange, all_variants, formats_of, persistent
from support.emulator import T4

H100 = Limits(132, 232448, 50 << 20, True, (66, 39, 30, 22, 17, 15, 15, 9, 7, 7, 7, 7, 7, 7, 7))
SMALL = Limits(20, 101376, 2 << 20, True, ())
CELLS = (
    LSTMCell(),
    LSTMCell(clip=1),
    GRUCell(),
    GRUCell(reset_after=False),
    VanillaCell(),
    DarknetCell(),
    SLSTMCell(),
    LiGRUCell(),
)
ARCHS = {H100: 90, SMALL: 86, T4.limits: 75}
BUILT = {limits: set(all_variants(arch)) for limits, arch in ARCHS.items()}


def problem_of(
    cell, hidden, precision="float32", directions=1, projection=0, backward=False, heads=1
):
    cells, reverse = (cell,) * directions, (False, True)[:directions]
    number = FORMATS[precision]
    return problems_for(cells, reverse, False, heads * hidden, projection, number, heads)[backward]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    cell=st.sampled_from(CELLS),
    hidden=st.integers(1, 3000),
    batch=st.integers(1, 100_000),
    precision=st.sampled_from(list(FORMATS)),
    directions=st.integers(1, 2),
    projection=st.sampled_from([0, 0, 5, 300]),
    backward=st.booleans(),
    heads=st.sampled_from([1, 4, 300]),
    limits=st.sampled_from(list(ARCHS)),
)
def test_every_plan_fits_the_gpu_and_has_a_kernel_that_the_compile_check_builds(
    cell, hidden, batch, precision, directions, projection, backward, heads, limits
):
    assume(FORMATS[precision] in formats_of(ARCHS[limits]))
    projection *= isinstance(cell, LSTMCell)
    backward &= not isinstance(cell, DarknetCell)
    heads = heads if isinstance(cell, SLSTMCell) else 1
    problem = problem_of(cell, hidden, precision, directions, projection, backward, heads)
    for plan in candidates(problem, batch, limits):
        assert plan.rows * plan.units <= plan.threads <= MAX_THREADS[plan.chunks]
        assert plan.sets * plan.threads >= sum(tiling.threads for tiling in plan.tilings)
        assert (plan.blocks - 1) * plan.units < problem.width <= plan.blocks * plan.units
        assert plan.shared_offsets()[-1] <= limits.shared_bytes
        assert plan.groups < 2**16
        assert plan.sets == 1 or plan.threads == MAX_THREADS[plan.chunks]
        if plan.exchange is Exchange.GRID:
            assert plan.blocks * plan.groups * plan.chains <= limits.multiprocessors
        numbers = FORMATS.values() if cell.traits.declared else [problem.number]
        variants = {persistent(problem.equations, backward, each, plan.tiles) for each in numbers}
        assert variants & BUILT[limits]


def test_no_grid_is_planned_where_launches_cannot_be_cooperative():
    problem, limits = problem_of(LSTMCell(), 700), H100._replace(cooperative=False)
    assert best_plan(problem, 64, 1, H100).exchange is Exchange.GRID
    assert best_plan(problem, 64, 1, limits) is None


@pytest.mark.parametrize("limits", ARCHS)
def test_weights_far_larger_than_the_chip_go_step_by_step(limits):
    assert best_plan(problem_of(LSTMCell(), 8192), 64, 1, limits) is None


def test_streamed_weights_cost_more_where_the_cache_is_too_small_for_them():
    problem = problem_of(LSTMCell(), 1024)
    plan = next(each for each in candidates(problem, 1, T4.limits) if each.sets > 1)
    roomy = T4.limits._replace(cache_bytes=H100.cache_bytes)
    assert step_terms(problem, plan, 1, roomy)["uncached byte"] == 0
    assert step_terms(problem, plan, 1, T4.limits)["uncached byte"] > 0
