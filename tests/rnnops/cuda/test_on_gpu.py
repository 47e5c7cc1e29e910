"""What only a real GPU can show. All of it is skipped without one."""

import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest

import rnnops
from rnnbench.conformance import Outcome
from rnnbench.conformance.trial import judge_case
from rnnops import RNN, GRUCell, LSTMCell, MinGRUCell, SLSTMCell
from rnnops.bounds import expect
from rnnops.cuda import CUDA, REFERENCE_GPU
from rnnops.cuda.arguments import FORMATS
from rnnops.cuda.layer import CudaKernel
from support.cuda_plans import forcing
from support.declared import Leaky, random_cell

if reason := CUDA.unavailable():
    pytest.skip(reason, allow_module_level=True)

import cupy

from rnnops.cuda.gpu import gpu_at

RNN_ = RNN.random(LSTMCell(), 12, 40, 2, direction="bidirectional")
X = np.random.default_rng(0).standard_normal((7, 3, 12)).astype(np.float32)
PRECISIONS = [each for each in FORMATS if not CUDA.unsupported(RNN_, each)]
OF_ANY_CELL = ["block", "grid", "stepwise"]


@dataclass(frozen=True)
class Forced:
    path: str
    name, device, extended, unsupported = "cuda-forced", "cuda", True, CUDA.unsupported

    def prepare(self, rnn, precision, threads):
        return CudaKernel(gpu_at(0), rnn, FORMATS[precision], forcing(self.path))


def assert_right(outputs, x=X, precision="float32", rnn=RNN_):
    judgement = expect(rnn, x, None, None, None, precision).judge(outputs)
    assert judgement.passed, judgement.account


@pytest.fixture
def unpooled():
    """A sanitizer sees where an array ends only if it is an allocation of its own."""
    cupy.cuda.set_allocator(None)
    yield
    cupy.cuda.set_allocator(cupy.get_default_memory_pool().malloc)


@pytest.mark.usefixtures("unpooled")
@pytest.mark.conformance(where=lambda case: case.cell_steps <= 20)
def test_kernels_conform(assert_conforms, conformance_case):
    turn = zlib.crc32(conformance_case.token.encode()) // 8
    assert_conforms(CUDA, PRECISIONS[turn % len(PRECISIONS)])


@pytest.mark.usefixtures("unpooled")
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize(
    ("token", "path"),
    [
        *product(["lstm-t5n11i5h48-bi-state-ragged-nanpad-grad"], ["cluster", *OF_ANY_CELL]),
        *product(["lstm-t3n2i5h270-bi-state-ragged-grad"], ["grid", "streamed", "stepwise"]),
        *product(
            [
                "gru-t4n3i7h37-before-state-ragged-grad",
                "lstm-t3n5i6h35-proj9-peep-state-grad",
                "slstm-t4n3i5h35-bi-heads5-state-ragged-grad",
                "ligru-t5n3h37-bi-noih-state-grad",
            ],
            OF_ANY_CELL,
        ),
        ("minlstm-t11n9i5h37-l2-bi-state-ragged-nanpad-grad", "scan"),
    ],
)
def test_kernels_on_every_path(token, path, precision):
    if path == "cluster" and not any(gpu_at(0).limits.clusters):
        pytest.skip("this GPU has no clusters")
    result = judge_case(token, Forced(path), precision)
    assert result.outcome is Outcome.PASSED, result.message


@pytest.mark.parametrize("impl", [CUDA, REFERENCE_GPU], ids=["cuda", "reference-gpu"])
@pytest.mark.parametrize("cell", [Leaky(), *map(random_cell, range(4))], ids=repr)
def test_a_users_cell_conforms(cell, impl):
    token = f"{cell.name.lower()}-t6n4i3h9-l2-bi-state-ragged-nanpad-grad"
    result = judge_case(token, impl, cells=[cell])
    assert result.outcome is Outcome.PASSED, result.message


@pytest.mark.parametrize("impl", ["cuda", "reference-gpu"])
@pytest.mark.parametrize(
    "rnn",
    [
        RNN.random(SLSTMCell(), 12, 40, 2, heads=4),
        RNN.random(MinGRUCell(), 12, 6, bias=False, projected=True),  # it has no array at all
    ],
    ids=["slstm", "mingru"],
)
def test_a_declared_cell_streams(rnn, impl):
    stream = rnnops.compile(rnn, impl).stream()
    y = cupy.concatenate([stream(step[None]) for step in cupy.asarray(X)])
    assert_right([y.get(), stream.h.get(), None if stream.c is None else stream.c.get()], rnn=rnn)


@pytest.mark.parametrize("impl", ["cuda", "reference-gpu"])
def test_results_come_back_in_the_kind_of_array_that_went_in(impl):
    torch = pytest.importorskip("torch")
    run = rnnops.compile(RNN_, impl)
    for x in (X, cupy.asarray(X), torch.from_numpy(X).cuda()):
        outputs = run(x)
        assert {type(each) for each in outputs} == {type(x)}
        assert_right([np.array(each.tolist()) for each in outputs])
        _, pullback = run.vjp(x)
        assert type(pullback(outputs.y).x) is type(x)


@pytest.mark.parametrize("put", [np.asarray, cupy.asarray])
@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("given", ["float64", *FORMATS])
def test_results_are_float32_or_the_16_bit_type_that_came_in(given, precision, put):
    x = X.astype(given)
    strided = put(np.ascontiguousarray(x.swapaxes(0, 1))).swapaxes(0, 1)
    outputs = rnnops.compile(RNN_, "cuda", precision)(strided)
    assert {each.dtype.name for each in outputs} == {given if x.itemsize == 2 else "float32"}
    coarsest = next(
        each for each in ("bfloat16", "float16", "float32") if each in (given, precision, "float32")
    )
    assert_right([cupy.asnumpy(each) for each in outputs], x, coarsest)


def test_work_goes_to_the_callers_stream():
    """The input is written behind a long sleep, which any other stream would overtake."""
    torch = pytest.importorskip("torch")
    run, source = rnnops.compile(RNN_, "cuda"), torch.from_numpy(X).cuda()
    x, stream = torch.zeros_like(source), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        run(x)
        torch.cuda.synchronize()
        torch.cuda._sleep(200_000_000)
        outputs = run(x.copy_(source))
        assert not stream.query()
        assert_right([each.cpu().numpy() for each in outputs])


def test_threads_with_their_own_streams_share_one_compiled_rnn():
    rnn = RNN.random(GRUCell(), 12, 701)
    run = rnnops.compile(rnn, "cuda")

    def work(_):
        with cupy.cuda.Stream(non_blocking=True):
            return [run(X) for _ in range(10)]

    with ThreadPoolExecutor(4) as pool:
        results = [outputs for each in pool.map(work, range(4)) for outputs in each]
    assert_right(results[0], rnn=rnn)
    assert all(np.array_equal(outputs.y, results[0].y) for outputs in results)


def test_a_stream_keeps_its_state_on_the_gpu():
    rnn = RNN.random(LSTMCell(), 12, 40, 2)
    stream = rnnops.compile(rnn, "cuda").stream()
    y = cupy.concatenate([stream(step[None]) for step in cupy.asarray(X)])
    assert_right([y.get(), stream.h.get(), stream.c.get()], rnn=rnn)
    stream.reset([1])
    assert stream.h.any(axis=(0, 2)).tolist() == [True, False, True]


def test_a_float32_stream_does_not_round_its_state_to_the_type_of_its_chunks():
    run, x = rnnops.compile(RNN.random(LSTMCell(), 12, 40), "cuda"), cupy.asarray(X, "float16")
    stream, wide = run.stream(), run.stream()
    for step in x[:, None]:
        assert stream(step).dtype == "float16"
        wide(step.astype("float32"))
    np.testing.assert_array_equal(stream.c.get(), wide.c.get())


def test_a_stored_initial_state_serves_calls_and_resets():
    c0 = np.ones((1, 1, 40))
    rnn = replace(RNN.random(LSTMCell(), 12, 40), c0=c0)
    run = rnnops.compile(rnn, "cuda")
    assert_right(run(X), rnn=rnn)
    stream = run.stream()
    stream(cupy.asarray(X))
    stream.reset([1])
    np.testing.assert_array_equal(stream.c.get()[:, 1:2], c0)


def test_dropping_a_compiled_rnn_waits_for_its_work_on_other_streams():
    torch = pytest.importorskip("torch")
    run, x, stream = rnnops.compile(RNN_, "cuda"), torch.from_numpy(X).cuda(), torch.cuda.Stream()
    with torch.cuda.stream(stream):
        run(x)
        torch.cuda._sleep(200_000_000)
        run(x)
    del run
    assert stream.query()


def test_compile_copies_weights_that_are_already_on_the_gpu():
    rnn = RNN_.map_weights(cupy.asarray)
    run = rnnops.compile(rnn, "cuda")
    rnn.weights[0][0].weight_hh.fill(0)
    assert_right(run(X))


def test_too_little_memory_is_one_clear_error_and_the_next_call_works():
    run, pool = rnnops.compile(RNN_, "cuda"), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    pool.set_limit(pool.total_bytes() + (8 << 20))
    try:
        with pytest.raises(rnnops.DeviceMemoryError, match="too little memory"):
            run(np.zeros((1000, 100, 12), np.float32))
    finally:
        pool.set_limit(0)
    assert_right(run(X))


def test_gpu_arrays_given_to_a_cpu_implementation_are_refused():
    with pytest.raises(rnnops.InputError, match="x is on a GPU"):
        rnnops.compile(RNN_, "reference")(cupy.asarray(X))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_device_arrays_may_have_any_strides_and_are_never_written(precision):
    """The suite's arrays are float32 at every precision. These have the precision's own type."""
    generator, lengths = np.random.default_rng(1), np.array([7, 0, 4])
    shapes = [X.shape, (4, 3, 40), (4, 3, 40), (7, 3, 80), (4, 3, 40), (4, 3, 40)]
    arrays = [generator.standard_normal(shape).astype(precision) for shape in shapes]
    expected = expect(RNN_, *arrays[:3], lengths, precision, upstream=tuple(arrays[3:]))
    for put in (cupy.asarray, lambda array: cupy.asarray(array[::-1].T.copy()).T[::-1]):
        given = list(map(put, arrays))
        run = rnnops.compile(RNN_, "cuda", precision, borrow=True)
        outputs, pullback = run.vjp(*given[:3], cupy.asarray(lengths))
        judgement = expected.judge(outputs, pullback(*given[3:]))
        assert judgement.passed, judgement.account
        assert all(np.array_equal(a.get(), b) for a, b in zip(given, arrays, strict=True))


def test_the_self_check_follows_calls_on_the_gpu(monkeypatch):
    monkeypatch.setenv("RNNOPS_CHECK", "1")
    rnn = RNN_.map_weights(cupy.asarray)
    run = rnnops.compile(rnn, "cuda", borrow=True)
    run(cupy.asarray(X))
    rnn.weights[0][0].bias_ih.fill(1)  # the kernel reads it in place, and the check has a copy
    with pytest.raises(rnnops.Error, match="layer"):
        run(cupy.asarray(X))


@pytest.mark.parametrize("precision", PRECISIONS)
def test_dropout_keeps_the_type_of_device_arrays(precision):
    rnn = replace(RNN_, dropout=0.1)
    x, dy = X.astype(precision), np.ones((7, 3, 80), precision)
    outputs, pullback = rnnops.compile(rnn, "cuda", precision).vjp(cupy.asarray(x), dropout_seed=3)
    gradients = pullback(cupy.asarray(dy))
    assert outputs.y.dtype == gradients.x.dtype == x.dtype
    expected = expect(
        rnn, x, None, None, None, precision, upstream=(dy, None, None), dropout_seed=3
    )
    assert expected.judge(outputs, gradients).passed


def test_ever_longer_calls_do_not_fill_the_pool():
    run, pool = (
        rnnops.compile(RNN.random(LSTMCell(), 4, 72), "cuda"),
        cupy.get_default_memory_pool(),
    )
    x = cupy.ones((300, 256, 4), "float32")
    pool.free_all_blocks()
    for steps in range(100, 300):
        run(x[:steps])
    assert pool.total_bytes() < 16 * 300 * 256 * 4 * 72 * 4


def test_weights_that_move_between_the_passes_give_the_same_gradients():
    """As under sharding, which frees a layer's weights and gathers them again elsewhere."""
    torch = pytest.importorskip("torch")
    layer = pytest.importorskip("rnnops.torch").GRU(12, 40).cuda()
    x = torch.from_numpy(X).cuda().requires_grad_()
    (wanted,) = torch.autograd.grad(layer(x)[0].sum(), x)
    y, squatters = layer(x)[0], []
    for parameter in layer.parameters():
        values, storage = parameter.detach().clone(), parameter.untyped_storage()
        storage.resize_(0)
        squatters.append(torch.full_like(values, torch.nan))
        storage.resize_(values.nbytes)
        parameter.data.copy_(values)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], wanted)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_capture_in_a_cuda_graph_is_refused():
    torch = pytest.importorskip("torch")
    run, x = rnnops.compile(RNN_, "cuda"), torch.from_numpy(X).cuda()
    with torch.cuda.graph(torch.cuda.CUDAGraph()), pytest.raises(rnnops.UnsupportedError):
        run(x)
