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
ceiling.perf_counter, ceiling.process_time = lambda: now, lambda: rate * now

def turn():
    global now
    now += 1
    return masks()

print(*ceiling.Ceiling(1).within(turn), now)
stop.set()
"""


@pytest.mark.parametrize("kind", ["threads", "processes"])
def test_a_turn_that_takes_more_cpus_is_taken_again_on_fewer(kind):
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, kind]).split() == [b"1", b"2"]


def test_one_that_keeps_to_the_ceiling_is_left_free():
    said = subprocess.check_output([sys.executable, "-c", SCRIPT, "honest"], text=True)
    assert said.split() == [str(len(os.sched_getaffinity(0))), "1"]
