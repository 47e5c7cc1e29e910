"""The promises about threads, processes and the floating-point mode."""

import ctypes
import ctypes.util
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rnnops
from rnnops import RNN, GRUCell, LSTMCell
from support.specimens import arguments, assert_all_close, gradient_arrays

WIDE = RNN.random(LSTMCell(), 40, 300)  # threads share its hidden units
NARROW = RNN.random(GRUCell(), 40, 50, 2, direction="bidirectional")  # and this one's rows
X = np.random.default_rng(0).standard_normal((30, 2, 40), np.float32)


def helpers():
    tasks = Path("/proc/self/task").iterdir()
    return [task for task in tasks if (task / "comm").read_text() == "rnnops\n"]


def in_forked_child(function):
    """Whether it returns a true value there, and does not hang."""
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not function()))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@pytest.mark.parametrize(
    "rnn",
    [
        WIDE,
        NARROW,
        RNN.random(GRUCell(reset_after=False), 40, 420),
        RNN.random(LSTMCell(), 40, 500, projection_size=200),
    ],
    ids=["wide", "narrow", "reset-before", "projection"],
)
@pytest.mark.parametrize("batch", [1, 5, 23])
def test_results_are_the_same_bits_for_any_thread_count(rnn, batch):
    given = arguments(rnn, steps=20, batch=batch, lengths=[20 - 3 * i % 21 for i in range(batch)])
    alone = rnnops.compile(rnn, threads=1)(**given)
    for threads in 2, 3, 4, 7, 16:
        assert_all_close(rnnops.compile(rnn, threads=threads)(**given), alone, 0)


@pytest.mark.parametrize("rnn", [WIDE, NARROW], ids=["wide", "narrow"])
def test_python_threads_can_share_a_compiled_rnn(rnn):
    run = rnnops.compile(rnn, threads=3)

    def work(steps):
        outputs, pullback = run.vjp(X[:steps])
        return [*run(X[:steps]), *gradient_arrays(pullback(outputs.y))]

    sizes = list(range(10, 30))
    expected = [work(steps) for steps in sizes]
    with ThreadPoolExecutor(4) as pool:
        for got, wanted in zip(pool.map(work, 3 * sizes), 3 * expected, strict=True):
            assert_all_close(got, wanted, 0)


def test_a_call_releases_the_gil():
    run, x = rnnops.compile(WIDE, threads=1), np.zeros((300, 8, 40), np.float32)
    seen, stop = [], threading.Event()

    def watch():
        while not stop.wait(0.0005):
            seen.append(None)

    interval, watcher = sys.getswitchinterval(), threading.Thread(target=watch)
    sys.setswitchinterval(1000)  # so that only a release lets the watcher run
    try:
        watcher.start()
        before = len(seen)
        for _ in range(10):
            run(x)
        assert len(seen) > before
    finally:
        sys.setswitchinterval(interval)
        stop.set()
        watcher.join()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_in_the_middle_of_a_call_gets_helpers_of_its_own():
    run, stop = rnnops.compile(WIDE, threads=2), threading.Event()
    expected = run(X).y

    def keep_busy():
        while not stop.is_set():
            run(X)

    def works():
        right = np.array_equal(run(X).y, expected)
        return right and len(list(Path("/proc/self/task").iterdir())) == 2

    with ThreadPoolExecutor(1) as pool:
        pool.submit(keep_busy)
        try:
            assert all(in_forked_child(works) for _ in range(5))
        finally:
            stop.set()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("threads", [1, 3])
def test_threads_is_a_ceiling(threads):
    def within():
        outputs, pullback = rnnops.compile(WIDE, threads=threads).vjp(X)
        pullback(outputs.y)
        return len(list(Path("/proc/self/task").iterdir())) <= threads

    assert in_forked_child(within)


def test_idle_helpers_sleep_and_the_caller_keeps_its_cpus():
    allowed = os.sched_getaffinity(0)
    rnnops.compile(WIDE, threads=2)(X)
    assert os.sched_getaffinity(0) == allowed
    for _ in range(500):
        time.sleep(0.01)
        states = {(task / "stat").read_text().split()[2] for task in helpers()}
        if states == {"S"}:
            break
    assert states == {"S"}


def test_the_floating_point_mode_is_left_as_found_and_changes_no_result():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = 0x800 if os.uname().machine == "x86_64" else 0x400000
    expected = rnnops.compile(WIDE, threads=2)(X)
    assert libm.fesetround(upward) == 0
    try:
        got = rnnops.compile(WIDE, threads=2)(X)
        rounds_up = np.float32(1) + np.float32(1e-10) > 1
    finally:
        libm.fesetround(0)
    assert rounds_up
    assert np.float32(1e-30) * np.float32(1e-10) > 0  # denormals are not flushed
    assert_all_close(got, expected, 0)


def test_pytorchs_layers_run_on_its_own_threads_but_not_after_a_fork():
    pytest.importorskip("torch")
    code = """
import os, pathlib, signal, numpy, torch, rnnops.torch
torch.set_num_threads(2)
layer, x = rnnops.torch.LSTM(40, 300), torch.randn(30, 2, 40)
expected = rnnops.compile(rnnops.from_torch(layer), threads=1)(x.numpy()).y
def right():
    return numpy.array_equal(layer(x)[0].detach().numpy(), expected)
assert right()
assert "rnnops\\n" not in [p.read_text() for p in pathlib.Path("/proc/self/task").glob("*/comm")]
if not os.fork():
    signal.alarm(30)
    os._exit(not right())
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)


def test_it_runs_on_the_smallest_stack_that_python_allows():
    code = """
import threading, numpy, rnnops
run = rnnops.compile(rnnops.RNN.random(rnnops.LSTMCell(), 40, 300))
x = numpy.ones((5, 4, 40), numpy.float32)
run(x)
threading.stack_size(32768)
threading.Thread(target=lambda: print(run(x).y.shape)).start()
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "(5, 4, 300)\n"


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_helpers_leave_the_one_cpu_that_openmp_binds_the_caller_to():
    program = """
import ctypes, os, pathlib, numpy, rnnops

ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)  # as importing PyTorch does
(own,) = os.sched_getaffinity(0)
rnnops.compile(rnnops.RNN.random(rnnops.LSTMCell(), 40, 300), threads=2)(numpy.ones((30, 2, 40)))
tasks = pathlib.Path("/proc/self/task").iterdir()
others = [os.sched_getaffinity(int(task.name)) for task in tasks if task.name != str(os.getpid())]
assert others and not any(own in cpus for cpus in others), others
"""
    settings = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | settings, check=True)
