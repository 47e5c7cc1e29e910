import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one CPU")

SCRIPT = """
import os, subprocess, sys, threading
from rnnbench.timing import ceiling

def masks():
    return {len(os.sched_getaffinity(each)) for each in ids}

stop = threading.Event()
helper = threading.Thread(target=stop.wait)
helper.start()
ids = [0, helper.native_id]
kind = sys.argv[1]
if kind == "processes":
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    ids.append(child.pid)
rate = 2 if kind == "threads" else 1  # the CPUs that a turn keeps busy, however loaded they are
now = 0
late = lambda: (kind == "late tick") * min(now, 1)
ceiling.perf_counter, ceiling.process_time = lambda: now, lambda: rate * now + late()

def turn():
    global now
    now += 1
    return masks()

print(*ceiling.Ceiling(1).within(turn), now)
stop.set()
"""


@pytest.mark.parametrize(
    ("kind", "is_confined", "turns"),
    [("threads", True, 3), ("processes", True, 2), ("honest", False, 1), ("late tick", False, 2)],
)
def test_only_what_goes_on_taking_more_cpus_is_confined(kind, is_confined, turns):
    said = subprocess.check_output([sys.executable, "-c", SCRIPT, kind], text=True)
    cpus = 1 if is_confined else len(os.sched_getaffinity(0))
    assert said.split() == [str(cpus), str(turns)]
