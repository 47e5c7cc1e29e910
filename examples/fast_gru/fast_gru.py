"""Introduces fast_gru.c to rnnbench."""

import ctypes
from functools import partial
from pathlib import Path

import numpy as np

import rnnops

NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


class Gru(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int64) for name in ("inputs", "units")),
        *((name, ctypes.c_void_p) for name in NAMES),
    )


run_gru = ctypes.CDLL(str(Path(__file__).with_name("libfast_gru.so"))).run_gru
run_gru.argtypes = [ctypes.POINTER(Gru), *[ctypes.c_int64] * 2, *[ctypes.c_void_p] * 4]
run_gru.restype = None


class Kernel:
    def __init__(self, rnn):
        self.arrays = [np.ascontiguousarray(getattr(rnn.weights[0][0], name)) for name in NAMES]
        self.gru = Gru(rnn.input_size, rnn.hidden_size, *(a.ctypes.data for a in self.arrays))

    def __call__(self, x, h0, c0, lengths):
        x, h0 = (a if a is None else np.ascontiguousarray(a) for a in (x, h0))
        y = np.empty((*x.shape[:2], self.gru.units), np.float32)
        h = np.empty((1, *y.shape[1:]), np.float32)
        self.bare_call(x, h0, c0, lengths, y, h, None)()
        return y, h, None

    def bare_call(self, x, h0, c0, lengths, y, h, c):
        if lengths is not None:
            raise rnnops.UnsupportedError("no lengths")
        addresses = (None if a is None else a.ctypes.data for a in (x, h0, y, h))
        return partial(run_gru, self.gru, *x.shape[:2], *addresses)


class FastGRU:
    name = "fast-gru"
    activation_error = 1e-4
    thread_safe = True

    def unsupported(self, rnn, precision):
        plain = rnn.cell == rnnops.GRUCell() and rnn.has_bias and precision == "float32"
        if not plain or rnn.num_layers > 1 or rnn.direction != "forward":
            return "only one forward layer of the plain GRU, with biases, in float32"
        return None

    def prepare(self, rnn, precision, threads):
        return Kernel(rnn.map_weights(lambda array: array.astype(np.float32, copy=False)))


KERNEL = FastGRU()
