from hypothesis import given, settings
from hypothesis import strategies as st

from rnnops.cpu.plan import LayerShape, plan_inference, plan_training


def lstm(inputs, hidden, threads, directions=1):
    return LayerShape(inputs, hidden, 0, directions, 4, False, 16, 1 << 20, threads)


sizes = st.integers(1, 3000)
shapes = st.builds(
    LayerShape,
    inputs=sizes,
    hidden=sizes,
    projection=st.integers(0, 100),
    directions=st.integers(1, 2),
    gates=st.integers(1, 8),
    two_rounds=st.booleans(),
    lanes=st.sampled_from([4, 8, 16]),
    l2_bytes=st.sampled_from([1 << 18, 1 << 21]),
    threads=st.integers(1, 96),
    layers=st.integers(1, 5),
    per_word=st.sampled_from([1, 2, 4]),
    heads=st.sampled_from([1, 1, 3, 4, 64]),
    recurrent=st.booleans(),
    multiplies_input=st.booleans(),
    operations=st.integers(0, 500),
)


@settings(derandomize=True, database=None, deadline=None)
@given(shapes, sizes, sizes)
def test_every_plan_is_one_that_the_kernels_can_run(shape, steps, batch):
    there, back = plan_training(shape, steps, batch)
    assert there.groups == back.groups
    assert 1 <= shape.tail <= shape.lanes
    assert (shape.blocks - 1) * shape.lanes + shape.tail >= shape.hidden
    for plan in plan_inference(shape, steps, batch), there, back:
        assert 1 <= plan.shares <= plan.threads <= shape.threads
        assert 1 <= plan.groups <= batch
        assert 1 <= plan.chunk <= steps
        assert shape.heads % plan.turns == 0
        assert shape.recurrent or not plan.fed
        assert plan.fed or 1 <= plan.shares * plan.pieces <= shape.blocks
    assert not there.fed
    assert not back.fed


def test_a_small_cell_keeps_its_steps_on_one_thread():
    assert plan_inference(lstm(32, 32, threads=8), 10, 1).threads == 1
    long = plan_inference(lstm(200, 32, threads=8), 1000, 1)
    assert (long.fed, long.threads) == (True, 2)
    assert long.chunk < 1000


def test_short_steps_do_not_split_rows_whose_outputs_share_a_line():
    assert plan_inference(lstm(8, 8, threads=2), 1000, 2).groups == 1


def test_weights_beyond_one_cache_are_shared_out():
    assert plan_inference(lstm(64, 700, threads=4), 100, 2).shares == 4


def test_directions_and_rows_of_a_small_cell_need_no_barrier():
    plan = plan_inference(lstm(64, 64, threads=4, directions=2), 100, 64)
    assert (plan.threads, plan.groups, plan.shares) == (4, 2, 1)


def test_threads_take_heads_of_their_own():
    plan = plan_inference(lstm(256, 64, threads=2)._replace(heads=4), 100, 1)
    assert (plan.threads, plan.shares, plan.turns) == (2, 1, 2)


def test_a_small_cell_that_is_not_recurrent_is_split_by_units():
    plan = plan_inference(lstm(64, 64, threads=2)._replace(recurrent=False), 1000, 1)
    assert (plan.threads, plan.shares, plan.fed) == (2, 2, False)


def test_scratch_does_not_grow_with_the_steps():
    assert plan_inference(lstm(500, 500, threads=2), 10**6, 1).chunk < 1000


def test_training_copies_no_gradients_that_would_outweigh_the_tape():
    assert plan_training(lstm(1000, 1000, threads=8), 10, 64)[1].groups == 1
