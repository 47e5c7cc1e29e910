import importlib.metadata
import os
import re
import subprocess
import sys

import pytest

from rnnops.cpu import MKL, mkl

TRAIN = """
import numpy as np, rnnops
run = rnnops.compile(rnnops.RNN.random(rnnops.LSTMCell(), 7, 32), "mkl", threads=1)
outputs, pullback = run.vjp(np.ones((3, 5, 7), np.float32))
pullback(outputs.y)
"""


@pytest.fixture
def python():
    if reason := MKL.unavailable():
        pytest.skip(reason)

    def run(code, **variables):
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, text=True, env=os.environ | variables)

    return run


def test_mkl_does_every_kind_of_product_on_one_thread(python):
    log = python(TRAIN, MKL_VERBOSE="1")
    assert "sequential" in log
    # MKL logs each in column-major terms: columns, rows, depth.
    sizes = set(re.findall(r"SGEMM(?:_64)?\(\w,\w,(\d+,\d+,\d+),", log))
    forward, backward, weights = {"128,15,7", "128,5,32"}, {"32,5,128", "7,15,128"}, {"7,32,15"}
    assert sizes == forward | backward | weights | {"32,32,15"}


@pytest.mark.parametrize("first", ["import torch", TRAIN], ids=["torch", "mkl"])
def test_it_lives_beside_the_mkl_inside_pytorch(python, first):
    pytest.importorskip("torch")
    code = """
import torch, rnnops.torch
torch.manual_seed(0)
layer, x = torch.nn.GRU(64, 256), torch.randn(20, 16, 64)
expected = torch.autograd.grad(layer(x)[0].sum(), layer.weight_hh_l0)
rnnops.torch.convert(layer, impl="mkl")
found = torch.autograd.grad(layer(x)[0].sum(), layer.weight_hh_l0)
print(torch.allclose(*found, *expected, atol=1e-3))
"""
    assert python(first + code).strip() == "True"


def test_a_missing_mkl_is_named_with_the_remedy(monkeypatch):
    monkeypatch.setattr(importlib.metadata, "distributions", lambda name: [])
    monkeypatch.setattr(mkl, "find", mkl.find.__wrapped__)
    assert re.search(r'pip install "\.\[mkl\]"|only on x86-64', MKL.unavailable())
