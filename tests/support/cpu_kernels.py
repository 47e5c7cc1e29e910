"""What the tests of the CPU kernels share."""

import numpy as np

import rnnops
from rnnops import RNN, DarknetCell, GRUCell, LSTMCell, VanillaCell, Weights
from rnnops.bounds import expect
from rnnops.cpu.plan import Plan
from rnnops.options import why_no_gradient
from support import specimens
from support.specimens import upstream_for

CELLS = {
    "tanh": (VanillaCell(), {}),
    "lstm": (LSTMCell(), {}),
    "peepholes": (LSTMCell(clip=2.0), {"peepholes": True}),
    "projection": (LSTMCell(), {"projection_size": 19}),
    "gru": (GRUCell(), {}),
    "reset-before": (GRUCell(reset_after=False), {}),
    "darknet": (DarknetCell(state_activation="tanh", shortcut=True), {}),
}

# For 8 steps of 7 rows: threads, groups, shares, pieces, chunk, fed.
ODD_PLANS = [
    Plan(8, 7, *cut)
    for cut in [
        (1, 3, 1, 1, 1),
        (2, 1, 2, 2, 3),
        (8, 2, 2, 1, 8),
        (3, 7, 3, 4, 5),
        (2, 1, 2, 1, 1, True),
        (6, 2, 3, 2, 3, True),
    ]
]


def product(impl, precision, x, weight):
    """x times the transpose of weight, through a cell that does nothing else."""
    units = len(weight)
    rnn = RNN(VanillaCell("affine"), [[Weights(weight, np.zeros((units, units), np.float32))]])
    return rnnops.compile(rnn, impl, precision)(x[None]).y[0]


def leeway(impl):
    """MKL's order of summation depends on how the work was cut."""
    return 1e-5 if impl.variant.blas else 0


def assert_right(run, given):
    inputs = [given.get(name) for name in ("x", "h0", "c0", "lengths")]
    outputs, upstream, gradients = run(**given), None, None
    if not why_no_gradient(*run.rnn.cells):
        recorded, pullback = run.vjp(**given)
        specimens.assert_all_close(recorded, outputs, leeway(run.implementation))
        upstream = [None if d is None else d.astype(np.float32) for d in upstream_for(outputs)]
        gradients = pullback(*upstream)
    judgement = expect(run.rnn, *inputs, "float32", upstream=upstream).judge(outputs, gradients)
    assert judgement.passed, judgement.account
