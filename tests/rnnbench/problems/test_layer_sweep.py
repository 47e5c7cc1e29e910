from dataclasses import replace

import pytest

from rnnbench.peers.torch import TORCH
from rnnbench.problems.workloads import suite


@pytest.mark.parametrize("name", ["layers", "single-steps"])
def test_a_seed_gives_its_own_calls_of_pytorchs_layers(name):
    assert suite(name, 1) == suite(name, 1) != suite(name, 2)
    for each in suite(name, 3):
        small = replace(each.shape, inputs=2, hidden=2)
        assert TORCH.unsupported(small.random(0), "float32") is None


@pytest.mark.parametrize("seed", range(5))
def test_no_seed_leaves_out_the_small_calls_or_the_large_layers(seed):
    steps, layers = suite("single-steps", seed), suite("layers", seed)
    assert {each.steps for each in steps} == {1}
    assert sum(each.streaming for each in steps) == len(steps) // 2
    assert sum(each.steps * each.batch == 1 for each in layers) >= 9
    assert sum(each.training for each in layers) == len(layers) // 3
    for workloads in (steps, layers):
        widths = [each.shape.hidden for each in workloads]
        assert min(widths) < 10
        assert max(widths) > 800
