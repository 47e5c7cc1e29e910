"""A GRU kernel, and the few lines that introduce it to rnnbench."""

from functools import partial

import numpy as np

import rnnops


def gru(weights, x, h0, lengths):
    """One forward layer, with PyTorch's weights. Rows stop at their lengths."""
    steps, batch, _ = x.shape
    hidden = weights.weight_hh.shape[1]
    h = np.zeros((batch, hidden), x.dtype) if h0 is None else h0[0].copy()
    y = np.zeros((steps, batch, hidden), x.dtype)
    for t in range(steps):
        rows = slice(None) if lengths is None else lengths > t
        x_r, x_z, x_n = np.split(x[t, rows] @ weights.weight_ih.T + weights.bias_ih, 3, axis=1)
        h_r, h_z, h_n = np.split(h[rows] @ weights.weight_hh.T + weights.bias_hh, 3, axis=1)
        r, z = sigmoid(x_r + h_r), sigmoid(x_z + h_z)
        n = np.tanh(x_n + r * h_n)
        y[t, rows] = h[rows] = n + z * (h[rows] - n)
    return y, h[None]


def sigmoid(x):
    return 0.5 + 0.5 * np.tanh(0.5 * x)


class SmallGRU:
    name = "small-gru"

    def unsupported(self, rnn, precision):
        plain = rnn.cell == rnnops.GRUCell() and rnn.has_bias and precision == "float32"
        if not plain or rnn.num_layers > 1 or rnn.direction != "forward":
            return "only one forward layer of the plain GRU, with biases, in float32"
        return None

    def prepare(self, rnn, precision, threads):
        run = partial(gru, rnn.weights[0][0])
        return lambda x, h0, c0, lengths: (*run(x, h0, lengths), None)
