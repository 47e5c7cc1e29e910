"""The arrays of a workload. Changing how they are drawn would change what old tokens mean."""

from dataclasses import replace

import numpy as np

from rnnbench.problems.problem import (
    FIRM_BIAS,
    FIRM_RECURRENT_GAIN,
    PREFIX_STEPS,
    Problem,
    reached_state,
)
from rnnbench.problems.workloads import Workload
from rnnops import RNN, Precision, Weights
from rnnops.arrays import Array


def problem_of(workload: Workload, precision: Precision, seed: int) -> Problem:
    from rnnops.rnn import state_for_batch  # a gate's workers may have an rnnops without it

    rnn, generator = workload.rnn(seed), np.random.default_rng([seed, 1])
    if workload.training and rnn.cell.traits.declared and rnn.cell.traits.kinks:
        rnn = replace(rnn, weights=tuple(tuple(map(_firm, layer)) for layer in rnn.weights))

    def draw(rows: int, width: int) -> Array:
        return generator.standard_normal((rows, workload.batch, width), np.float32)

    states = rnn.num_layers * rnn.num_directions
    x = draw(workload.steps, rnn.input_size) if workload.x is None else workload.x
    h0 = c0 = None
    draws_state = workload.has_state and not workload.streaming
    if fixed_state := draws_state and rnn.cell.traits.declared:
        h0, c0 = reached_state(rnn, draw(PREFIX_STEPS, rnn.input_size))
    elif draws_state:
        h0 = np.tanh(draw(states, rnn.state_size))
        c0 = draw(states, rnn.hidden_size) if rnn.has_cell_state else None
    elif not workload.streaming:
        own = rnn.initial_state.items()
        stored = {name: state_for_batch(name, each, workload.batch) for name, each in own}
        h0, c0 = stored.get("h0"), stored.get("c0")
    return Problem(
        *(rnn.without_initial_state(), x, h0, c0, workload.lengths(seed)),
        upstream=(draw(workload.steps, rnn.output_size), None, None) if workload.training else None,
        precision=precision,
        streaming=workload.streaming,
        own_input=workload.x is not None,
        fixed_state=fixed_state,
        requested=not isinstance(workload.model, RNN),
    )


def _firm(weights: Weights) -> Weights:
    """Each sum well to one side of zero. The work is the same.

    Among so many values some would lie on ReLU's kink, and leave no gradient to be judged.
    """
    arrays = weights.arrays()
    if "bias_ih" in arrays:
        arrays["bias_ih"] = arrays["bias_ih"] + FIRM_BIAS * np.sign(arrays["bias_ih"])
    if "weight_hh" in arrays:
        arrays["weight_hh"] = FIRM_RECURRENT_GAIN * arrays["weight_hh"]
    return Weights(**arrays)
