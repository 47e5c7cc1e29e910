from types import SimpleNamespace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from rnnbench.problems.workload_arrays import problem_of
from rnnbench.problems.workloads import parse
from rnnbench.timing import calls
from rnnbench.timing.clock import Clock
from rnnbench.timing.evidence import SpotCheck, faults
from rnnbench.workers import devices
from support.timed_kernels import Plain


@pytest.fixture
def events():
    return []


@pytest.fixture
def gpu(monkeypatch, events):
    """The GPU's helpers over a stand-in for CuPy that keeps arrays in main memory."""
    runtime = SimpleNamespace(deviceSynchronize=lambda: events.append("wait"))
    cupy = SimpleNamespace(
        cuda=SimpleNamespace(runtime=runtime),
        asarray=np.array,
        asnumpy=np.array,
        ndarray=np.ndarray,
    )
    monkeypatch.setattr(devices, "import_cupy", lambda: cupy)
    return devices.device_for(SimpleNamespace(device="cuda"))


def test_every_call_waits_for_the_device(gpu, events):
    call = gpu.awaited(lambda: events.append("launch"))
    call()
    call()
    assert events == ["launch", "wait", "launch", "wait"]


@pytest.mark.parametrize("precision", ["float32", "float16", "bfloat16"])
def test_inputs_go_to_the_device_in_the_precisions_own_type(gpu, precision):
    pytest.importorskip("ml_dtypes")
    on_device = gpu.put(np.array([1.5, -2], np.float32), precision)
    assert on_device.dtype.name == precision
    np.testing.assert_array_equal(gpu.fetch(on_device), np.array([1.5, -2], "f4"), strict=True)


@pytest.mark.parametrize("token", ["lstm-t1-n2-i3-h4", "lstm-t1-n2-i3-h4-stream"])
def test_a_turn_on_a_stand_in_device_is_judged(gpu, events, monkeypatch, token):
    monkeypatch.setattr(calls, "device_for", lambda _: gpu)
    problem = problem_of(parse(token), "float32", seed=0)
    spots = SpotCheck.of(problem.expect())
    with threadpool_limits(None):
        clock = Clock(calls.timed_call(Plain(), problem, 1), spots.places)
        assert faults(problem, spots, [clock.check()]) == [None]
    assert len(events) >= 2  # after the input's copy, and after the call


def test_rescaled_parameters_get_a_new_version():
    torch = pytest.importorskip("torch")
    parameter = torch.nn.Parameter(torch.ones(3))
    scale = devices.CpuDevice().scaler([parameter])
    for factor in (0.5, 2):
        version = parameter._version
        scale(factor)
        assert parameter.tolist() == [factor] * 3
        assert parameter._version > version
