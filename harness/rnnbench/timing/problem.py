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
    own_input: bool = False  # x is a user's

    @classmethod
    def of(cls, workload: Workload, precision: Precision, seed: int) -> "Problem":
        from rnnops.rnn import state_for_batch  # a gate's base, which only decodes, may lack it

        rnn, generator = workload.rnn(seed), np.random.default_rng([seed, 1])

        def draw(rows: int, width: int) -> Array:
            return generator.standard_normal((rows, workload.batch, width), np.float32)

        states = rnn.num_layers * rnn.num_directions
        x = draw(workload.steps, rnn.input_size) if workload.x is None else workload.x
        h0 = c0 = None
        if workload.has_state and not workload.streaming:
            h0 = np.tanh(draw(states, rnn.state_size))
            c0 = draw(states, rnn.hidden_size) if rnn.has_cell_state else None
        elif not workload.streaming:
            own = rnn.initial_state.items()
            stored = {name: state_for_batch(name, each, workload.batch) for name, each in own}
            h0, c0 = stored.get("h0"), stored.get("c0")
        return cls(
            *(rnn.without_initial_state(), precision, x, h0, c0),
            dy=draw(workload.steps, rnn.output_size) if workload.training else None,
            lengths=workload.lengths(seed),
            streaming=workload.streaming,
            own_input=workload.x is not None,
        )

    def result_shapes(self) -> list[tuple[int, ...] | None]:
        """Of y, h and c."""
        rnn, (steps, batch, _) = self.rnn, self.x.shape
        states = (rnn.num_layers * rnn.num_directions, batch)
        c = (*states, rnn.hidden_size) if rnn.has_cell_state else None
        return [(steps, batch, rnn.output_size), (*states, rnn.state_size), c]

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
    assert expectation.gradients
    dx, weights = answer["gradients"]
    _, dh0, dc0, _ = expectation.gradients  # a training step does not compute these
    return expectation.judge(answer["outputs"], Gradients(dx, dh0, dc0, decode_weights(weights)))
