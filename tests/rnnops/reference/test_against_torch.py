"""The reference against PyTorch in float64, forward and backward."""

import numpy as np
import pytest

import rnnops
from rnnbench.peers import resolve
from support.specimens import (
    TORCH,
    arguments,
    assert_all_close,
    gradient_arrays,
    oracle,
    upstream_for,
)

pytest.importorskip("torch")


@pytest.mark.parametrize("states", [False, True], ids=["omitted", "states"])
@pytest.mark.parametrize("lengths", [None, (2, 4, 1)], ids=["full", "ragged"])
@pytest.mark.parametrize("name", TORCH)
def test_the_reference_agrees_with_pytorch(name, lengths, states):
    rnn = TORCH[name]
    given = arguments(rnn, states=states, lengths=lengths, dtype=np.float64)
    ours, our_pullback = oracle(rnn).vjp(**given)
    theirs, their_pullback = rnnops.compile(rnn, resolve("torch"), "float64", 1).vjp(**given)
    assert_all_close(ours, theirs, 1e-12)
    upstream = upstream_for(ours)
    assert_all_close(
        gradient_arrays(our_pullback(*upstream)), gradient_arrays(their_pullback(*upstream)), 1e-11
    )
