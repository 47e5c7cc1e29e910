"""Kernels that claim little, for `--impl support.narrow:NAME`."""

from dataclasses import dataclass

import numpy as np

from rnnops import GRUCell, LSTMCell, UnsupportedError
from rnnops.reference import REFERENCE


@dataclass
class Narrow:
    """The reference on one plain layer of `cell`, for the sizes and calls that it takes."""

    cell: object = LSTMCell()
    sizes: object = lambda inputs, hidden: True
    calls: object = lambda x, h0, lengths: True
    right_units: int = 10**6  # the others are zeroed
    name: str = "narrow"

    def unsupported(self, rnn, precision):
        options = rnn.has_peepholes or rnn.projection_size or not rnn.has_bias
        if rnn.cell != self.cell or options or rnn.num_layers > 1 or rnn.direction != "forward":
            return "only one plain layer"
        return None if self.sizes(rnn.input_size, rnn.hidden_size) else "not these sizes"

    def prepare(self, rnn, precision, threads):
        kernel = REFERENCE.prepare(rnn, precision, threads)

        def call(x, h0, c0, lengths):
            if not self.calls(x, c0 if h0 is None else h0, lengths):
                raise UnsupportedError("not such a call")
            results = kernel(x, h0, c0, lengths)
            is_right = np.arange(rnn.hidden_size) < self.right_units
            return [None if each is None else np.where(is_right, each, 0) for each in results]

        return call


def stateless(x, h0, lengths):
    return h0 is None and lengths is None


def one_stateless_row(x, h0, lengths):
    return stateless(x, h0, lengths) and x.shape[1] == 1


def sixteens(inputs, hidden):
    return inputs % 16 == hidden % 16 == 0


BAD_TAIL = Narrow(calls=stateless, right_units=32)
EMBEDDED = Narrow(GRUCell(reset_after=False), sixteens, one_stateless_row)
ONE_SIZE = Narrow(GRUCell(), lambda *sizes: sizes == (10, 12), one_stateless_row)
ONE_SIZE_BAD_TAIL = Narrow(GRUCell(), ONE_SIZE.sizes, one_stateless_row, right_units=11)
