"""The devices that the PyTorch tests run on. `-k cuda` picks the GPU's share."""

import pytest
import torch

from rnnops.cuda.availability import why_gpu_lacks

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no GPU")
on_each_device = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])


def skip_if_gpu_lacks(precision):
    if reason := why_gpu_lacks(precision):
        pytest.skip(reason)
