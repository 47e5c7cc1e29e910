import numpy as np
import pytest
from indrnn import IndRNN

import rnnops


def test_the_step_is_the_papers_equation():
    """The suite holds kernels to `step`. Only a test of your own can say that `step` is right."""
    rnn = rnnops.RNN.random(IndRNN(), input_size=3, hidden_size=5)
    weights = rnn.weights[0][0]
    x = np.random.default_rng(0).normal(size=(6, 2, 3))
    y, _, _ = rnnops.compile(rnn, "reference", "float64")(x)
    h = 0
    for t in range(len(x)):
        h = np.maximum(x[t] @ weights.weight_ih.T + weights.vectors[0] * h + weights.bias_ih, 0)
        np.testing.assert_allclose(y[t], h, atol=1e-12)


@pytest.mark.conformance(cells=[IndRNN()])
def test_the_fused_kernels_conform(assert_conforms):
    assert_conforms("native")
