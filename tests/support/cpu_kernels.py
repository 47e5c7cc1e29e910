"""What the tests of the CPU kernels share."""

from rnnops import DarknetCell, GRUCell, LSTMCell, VanillaCell
from rnnops.cpu.plan import Plan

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
