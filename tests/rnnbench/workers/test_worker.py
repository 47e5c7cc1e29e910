import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import rnnops
from rnnbench.workers.worker import Contestant, Worker, WorkerCrashed, WorkerRaised, WorkerTimedOut
from support.processes import is_alive, wait_until

CALLS = "support.worker_calls"


@pytest.fixture(scope="module")
def worker():
    with Worker(Contestant("reference")) as worker:
        yield worker


def test_large_arrays_travel_both_ways_and_stay_writable(worker):
    array = np.arange(1_000_000, dtype=np.float32)
    back = worker.call(f"{CALLS}:echo", {"x": array})["x"]
    np.testing.assert_array_equal(back, array)
    assert back.flags.writeable


def test_a_crash_is_no_hang_though_a_forked_child_lives_on():
    with Worker(Contestant("reference")) as worker, pytest.raises(WorkerCrashed, match="signal 6"):
        worker.call(f"{CALLS}:fork_and_abort", timeout=30)


def test_printing_does_not_disturb_the_answer(worker):
    assert worker.call(f"{CALLS}:chatter") == "done"


def test_an_error_keeps_its_type_and_the_process_keeps_its_state(worker):
    before = worker.call(f"{CALLS}:count")
    with pytest.raises(WorkerRaised, match="FormatError: no such layer") as caught:
        worker.call(f"{CALLS}:refuse")
    assert caught.value.is_a(rnnops.InputError)
    assert not caught.value.is_a(rnnops.BuildError)
    assert "in refuse" in caught.value.traceback
    assert worker.call(f"{CALLS}:count") == before + 1


def test_a_crash_names_its_signal_and_the_next_call_is_fresh(worker):
    worker.call(f"{CALLS}:count")
    with pytest.raises(WorkerCrashed, match=r"(?s)signal 6.*last words"):
        worker.call(f"{CALLS}:abort")
    assert worker.call(f"{CALLS}:count") == 1


def test_a_hang_is_killed(worker):
    pid = worker.call(f"{CALLS}:pid")
    with pytest.raises(WorkerTimedOut):
        worker.call(f"{CALLS}:hang", timeout=0.1)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert worker.call(f"{CALLS}:pid") != pid


def test_a_paused_worker_cannot_spin():
    with Worker(Contestant("reference")) as worker:
        worker.call(f"{CALLS}:start_spinning")
        before = worker.call(f"{CALLS}:cpu_seconds")
        worker.pause()
        time.sleep(1)
        assert worker.call(f"{CALLS}:cpu_seconds") - before < 0.15


HARNESS = f"""
import pathlib, sys
from rnnbench.workers.worker import Contestant, Worker
with Worker(Contestant("reference")) as paused, Worker(Contestant("reference")) as busy:
    print(*paused.call("{CALLS}:start_child"), *busy.call("{CALLS}:start_child"), flush=True)
    paused.pause()
    busy.call("{CALLS}:block_holding_the_gil", pathlib.Path(sys.argv[1]))
"""


def test_workers_and_their_children_die_with_a_harness_that_is_killed(tmp_path):
    flag = tmp_path / "blocked"
    with subprocess.Popen([sys.executable, "-c", HARNESS, flag], stdout=subprocess.PIPE) as harness:
        try:
            pids = harness.stdout.readline().decode().split()
            wait_until(flag.exists)
            assert list(map(is_alive, pids)) == [True] * 4
        finally:
            harness.kill()
    wait_until(lambda: not any(map(is_alive, pids)), seconds=10)


def test_a_worker_outlives_the_thread_that_started_it():
    worker = Worker(Contestant("reference"))
    with ThreadPoolExecutor(1) as pool:
        pid = pool.submit(worker.call, f"{CALLS}:pid").result()
    with worker:
        assert worker.call(f"{CALLS}:pid") == pid


def test_a_source_root_supplies_the_library(tmp_path, worker):
    installed, copy = Path(rnnops.__file__).parent, tmp_path / "impls" / "rnnops"
    shutil.copytree(installed, copy)
    with Worker(Contestant("reference", source_root=tmp_path)) as other:
        other.call(f"{CALLS}:pid")
    worker.call(f"{CALLS}:pid")
    assert (other.rnnops_path, worker.rnnops_path) == (copy, installed)
