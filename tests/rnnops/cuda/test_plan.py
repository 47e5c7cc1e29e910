import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnops import DarknetCell, GRUCell, LiGRUCell, LSTMCell, SLSTMCell, VanillaCell
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.cost import best_plan
from rnnops.cuda.plan import Limits, candidates
from rnnops.cuda.problem import problems_for
from rnnops.cuda.variants import MAX_THREADS, Exchange, all_variants, persistent

H100 = Limits(132, 232448, True, (66, 39, 30, 22, 17, 15, 15, 9, 7, 7, 7, 7, 7, 7, 7))
SMALL = Limits(20, 101376, True, ())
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
BUILT = {clusters: set(all_variants(clusters)) for clusters in (False, True)}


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
    limits=st.sampled_from([H100, SMALL]),
)
def test_every_plan_fits_the_gpu_and_has_a_kernel_that_the_compile_check_builds(
    cell, hidden, batch, precision, directions, projection, backward, heads, limits
):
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
        if plan.exchange is Exchange.GRID:
            assert plan.blocks * plan.groups * plan.chains <= limits.multiprocessors
        numbers = FORMATS.values() if cell.traits.declared else [problem.number]
        variants = {persistent(problem.equations, backward, each, plan.tiles) for each in numbers}
        assert variants & BUILT[bool(limits.clusters)]


def test_no_grid_is_planned_where_launches_cannot_be_cooperative():
    problem, limits = problem_of(LSTMCell(), 700), H100._replace(cooperative=False)
    assert best_plan(problem, 64, 1, H100).exchange is Exchange.GRID
    assert best_plan(problem, 64, 1, limits) is None


@pytest.mark.parametrize("limits", [H100, SMALL])
def test_weights_far_larger_than_the_chip_go_step_by_step(limits):
    assert best_plan(problem_of(LSTMCell(), 8192), 64, 1, limits) is None
