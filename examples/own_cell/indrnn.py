"""The IndRNN of Li et al., "Independently Recurrent Neural Network" (2018)."""

import rnnops
from rnnops.math import relu


class IndRNN(rnnops.Cell):
    """Each unit sees only its own past, so a vector stands where the recurrent matrix would."""

    gates = ("h",)
    recurrent = False
    vectors = ("memory",)

    def step(self, a, u, state, vectors):
        return {"h": relu(a.h + vectors.memory * state.h)}
