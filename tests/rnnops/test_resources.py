import os
import pickle
import subprocess
import sys
from types import SimpleNamespace

import proclimits
import pytest

import rnnops
from rnnops import resources

RNN = rnnops.RNN.random(rnnops.GRUCell(), 3, 4)


@pytest.fixture
def container(monkeypatch):
    """A function that sets the quota of a container on a machine with 8 CPUs."""

    def set_quota(quota):
        monkeypatch.setattr(proclimits, "get_cpu_limit", lambda: quota)
        resources._cpu_quota.cache_clear()

    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))
    yield set_quota
    resources._cpu_quota.cache_clear()


@pytest.mark.parametrize(("quota", "threads"), [(None, 8), (0.5, 1), (2.0, 2), (3.5, 3), (12.0, 8)])
def test_the_default_threads_fit_the_quota_and_the_mask(container, quota, threads):
    container(quota)
    assert rnnops.compile(RNN).threads == threads
    assert rnnops.compile(rnnops.Network([RNN])).rnns[0].threads == threads


def test_a_copy_takes_the_default_of_the_place_where_it_is_loaded(container):
    container(None)
    saved = pickle.dumps([rnnops.compile(RNN), rnnops.compile(RNN, threads=5)])
    container(2.0)
    assert [run.threads for run in pickle.loads(saved)] == [2, 5]


def test_memory_is_the_containers_limit_or_else_the_machines(monkeypatch):
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=2**28))
    assert resources.memory_bytes() == 2**28
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: None)
    assert resources.memory_bytes() == pytest.approx(proclimits.get_machine_memory_bytes(), 0.01)


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_only_openmps_own_binding_is_seen_through():
    program = """
import ctypes, os
from rnnops.resources import allowed_cpus

before = os.sched_getaffinity(0)
ctypes.CDLL("libgomp.so.1", ctypes.RTLD_GLOBAL)  # as importing PyTorch does
assert os.sched_getaffinity(0) == {min(before)}
assert allowed_cpus() == before
os.sched_setaffinity(0, {max(before)})
assert allowed_cpus() == {max(before)}
"""
    binding = {"OMP_PROC_BIND": "true", "OMP_PLACES": "threads"}
    subprocess.run([sys.executable, "-c", program], env=os.environ | binding, check=True)
