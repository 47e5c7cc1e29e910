import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest

import rnnops
from rnnbench.worker import Contestant, Worker, WorkerCrashed, WorkerRaised, WorkerTimedOut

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


def test_a_source_root_supplies_the_library(tmp_path, worker):
    installed, copy = Path(rnnops.__file__).parent, tmp_path / "impls" / "rnnops"
    shutil.copytree(installed, copy)
    with Worker(Contestant("reference", source_root=tmp_path)) as other:
        other.call(f"{CALLS}:pid")
    worker.call(f"{CALLS}:pid")
    assert (other.rnnops_path, worker.rnnops_path) == (copy, installed)
