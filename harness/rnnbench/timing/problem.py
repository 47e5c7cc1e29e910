"""A workload's arrays, and the judging of what an implementation makes of them."""

from dataclasses import dataclass

import numpy as np

from rnnbench.timing.workloads import Workload
from rnnbench.wire import Plain, decode_rnn, decode_weights, encode_rnn
from rnnops import RNN, Gradients, Precision
from rnnops.arrays import Array
from rnnops.reference.bounds import Expectation, Judgement, expect

CHECKED_CHUNKS = 5  # of a stream, each of which starts from the state that the last one left


@dataclass(frozen=True, eq=False)
class Problem:
    rnn: RNN
    precision: Precision
    x: Array
    h0: Array | None
    c0: Array | None
    dy: Array | None  # in training
    lengths: Array | None = None
    streaming: bool = False  # then x is a chunk, which is fed again and again from a zero state

    @classmethod
    def of(cls, workload: Workload, precision: Precision, seed: int) -> "Problem":
        rnn, generator = workload.rnn(seed), np.random.default_rng([seed, 1])

        def draw(rows: int, width: int) -> Array:
            return generator.standard_normal((rows, workload.batch, width), np.float32)

        given = workload.has_state and not workload.streaming
        states = rnn.num_layers * rnn.num_directions
        return cls(
            rnn,
            precision,
            x=draw(workload.steps, rnn.input_size) if workload.x is None else workload.x,
            h0=np.tanh(draw(states, rnn.state_size)) if given else None,
            c0=draw(states, rnn.hidden_size) if given and rnn.has_cell_state else None,
            dy=draw(workload.steps, rnn.output_size) if workload.training else None,
            lengths=workload.lengths(seed),
            streaming=workload.streaming,
        )

    def encode(self) -> Plain:
        return vars(self) | {"rnn": encode_rnn(self.rnn)}

    @classmethod
    def decode(cls, plain: Plain) -> "Problem":
        fields: Plain = plain | {"rnn": decode_rnn(plain["rnn"])}
        return cls(**fields)

    def expectation(self) -> Expectation:
        upstream = None if self.dy is None else (self.dy, None, None)
        x = np.concatenate([self.x] * CHECKED_CHUNKS) if self.streaming else self.x
        arguments = (x, self.h0, self.c0, self.lengths)
        return expect(self.rnn, *arguments, self.precision, upstream=upstream)


def judge(expectation: Expectation, answer: Plain) -> Judgement:
    """`answer` is what `TimedCall.answer` returned."""
    if "gradients" not in answer:
        return expectation.judge(answer["outputs"])
    dx, dh0, dc0, weights = answer["gradients"]
    return expectation.judge(answer["outputs"], Gradients(dx, dh0, dc0, decode_weights(weights)))
