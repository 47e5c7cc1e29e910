"""Peak memory, each time in a fresh process."""

import subprocess
import sys

import numpy as np

import rnnops
from rnnops import RNN, LSTMCell

PRELUDE = """
import re, resource, numpy as np, rnnops
def status(name):
    return 1024 * int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
run = rnnops.compile(rnnops.RNN.random(rnnops.LSTMCell(), 64, 64), threads=2)
x = np.ones(({steps}, 16, 64), np.float32)
def train():
    outputs, pullback = run.vjp(x)
    pullback(outputs.y)
"""


def printed(steps, code):
    command = [sys.executable, "-c", PRELUDE.format(steps=steps) + code]
    return subprocess.check_output(command, text=True).strip()


def sequences_held(steps, work):
    """The growth of peak memory, in units of x's size."""
    code = f"before = status('VmRSS')\n{work}\nprint((status('VmHWM') - before) / x.nbytes)"
    return float(printed(steps, code))


def test_inference_holds_little_but_its_output():
    assert sequences_held(8000, "run(x)") < 1.3


def test_training_holds_a_fixed_amount_for_each_step_however_often_it_runs():
    """y, dx, four sums and two states make eight."""
    for steps in 2000, 6000:
        assert 7 < sequences_held(steps, "for _ in range(4): train()") < 10.5


def test_running_out_of_memory_raises_and_leaves_the_rnn_usable():
    code = """
resource.setrlimit(resource.RLIMIT_AS, (status("VmSize") + 3 * x.nbytes,) * 2)
try:
    run.vjp(x)
except MemoryError:
    print(run(x[:2]).y.shape)
"""
    assert printed(20000, code) == "(2, 16, 64)"


def test_what_recycled_memory_held_reaches_no_result():
    rnn = RNN.random(LSTMCell(), 5, 21, direction="bidirectional", projection_size=9)
    run, x = rnnops.compile(rnn), np.ones((6, 3, 5), np.float32)

    def step(x, lengths):
        outputs, pullback = run.vjp(x, lengths=lengths)
        gradients = pullback(outputs.y)
        return [*outputs, gradients.x, *gradients.weights[0][1].arrays().values()]

    first = step(x, [4, 0, 2])
    step(x * np.nan, None)
    for again, before in zip(step(x, [4, 0, 2]), first, strict=True):
        assert np.isfinite(again).all()
        np.testing.assert_array_equal(again, before)
