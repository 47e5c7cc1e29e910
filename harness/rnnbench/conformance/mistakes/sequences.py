"""Mistakes with lengths, states and directions."""

from dataclasses import replace
from functools import partial

import numpy as np

from rnnbench.conformance.mistakes.changes import (
    BY_GATE,
    Mistakes,
    swaps_of,
    then,
    with_arrays,
    with_states,
)
from rnnbench.problems.problem import Answer, Problem
from rnnops import (
    Outputs,
)
from rnnops.arrays import Array
from rnnops.formats.gates import reorder


def of_lengths(problem: Problem) -> Mistakes:
    if problem.lengths is None:
        return
    whole = replace(problem, lengths=None)
    zero_padded = replace(whole, x=np.where(problem.valid, problem.x, 0))
    yield "the lengths have no effect", whole
    yield "the lengths have no effect on the recurrence", zero_padded

    def masked(outputs: Outputs) -> Outputs:
        return outputs._replace(y=np.where(problem.valid, outputs.y, 0))

    def reverse_from_padding(padded: Problem) -> Answer:
        right, wrong = problem.solve()[0], masked(padded.solve()[0])
        rnn = problem.rnn
        in_y = np.repeat(rnn.reversed, rnn.state_size)
        in_states = np.tile(rnn.reversed, rnn.num_layers)[:, None, None]
        c = None if right.c is None or wrong.c is None else np.where(in_states, wrong.c, right.c)
        y, h = np.where(in_y, wrong.y, right.y), np.where(in_states, wrong.h, right.h)
        return Outputs(y, h, c), None

    for padded in (whole, zero_padded):
        if any(problem.rnn.reversed):
            yield "the reverse pass starts in the padding", partial(reverse_from_padding, padded)
        yield "the state runs on through the padding", then(padded, masked)
    in_order = np.sort(problem.lengths)[::-1]
    yield "the lengths are taken as sorted, longest first", replace(problem, lengths=in_order)
    one_more = np.minimum(problem.lengths + 1, len(problem.x))
    yield "each row runs one step too far", replace(problem, lengths=one_more)
    yield "each row stops one step early", replace(problem, lengths=(problem.lengths - 1).clip(0))


def of_states(problem: Problem) -> Mistakes:
    rnn, h0, c0 = problem.rnn, problem.h0, problem.c0
    layers, directions = rnn.num_layers, rnn.num_directions
    yield "h0 has no effect", replace(problem, h0=None)
    yield "c0 has no effect", replace(problem, c0=None)
    yield "the initial states have no effect", replace(problem, h0=None, c0=None)
    if rnn.c_size == rnn.state_size and not rnn.projection_size:
        yield "h0 and c0 are swapped", replace(problem, h0=c0, c0=h0)
        yield "h and c are swapped", then(problem, lambda o: Outputs(o.y, o.c, o.h))  # type: ignore[arg-type]
    own = np.arange(layers * directions).reshape(layers, directions)
    for text, taken in (
        ("every layer starts from the first layer's state", own[[0] * layers]),
        ("the layers' initial states are in reverse order", own[::-1]),
        ("both directions start from the forward one's state", own[:, [0] * directions]),
        ("the directions' initial states are swapped", own[:, ::-1]),
        ("the initial states are read direction first", own.reshape(directions, layers).T),
    ):
        yield text, with_states(problem, partial(np.take, indices=taken.ravel(), axis=0))
    first_row = partial(np.take, indices=[0] * problem.x.shape[1], axis=1)
    yield "every row starts from the first row's state", with_states(problem, first_row)
    yield (
        "the recurrent weights have no effect",
        with_arrays(problem, BY_GATE[1:2], np.zeros_like),
    )

    def stateless() -> Answer:
        steps = [
            replace(problem, x=x[None], lengths=(problem.ends > t).astype(int), upstream=None)
            for t, x in enumerate(problem.x)
        ]
        outputs = [step.solve()[0] for step in steps]
        last = outputs[0 if rnn.direction == "reverse" else -1]
        return last._replace(y=np.concatenate([each.y for each in outputs])), None

    if len(problem.x) > 1:
        yield "the state is not carried from step to step", stateless


def of_further_states(problem: Problem) -> Mistakes:
    """Of a cell whose `c` holds several states side by side."""
    names, c0 = problem.rnn.cell.states, problem.c0
    if len(names) < 2:
        return
    own = np.arange(problem.rnn.c_size).reshape(len(names), -1)
    layouts = [
        (f"the states {both} are swapped", reorder(own, order, names))
        for order, both in swaps_of(names)
    ]
    layouts.append(("the states are interleaved", own.reshape(-1, len(names)).T))

    def written_to(places: Array, outputs: Outputs) -> Outputs:
        assert outputs.c is not None
        return outputs._replace(c=outputs.c[:, :, np.argsort(places, axis=None)])

    for text, places in layouts:
        yield f"{text} in the final c", then(problem, partial(written_to, places))
        if c0 is not None:
            read = replace(problem, c0=c0[:, :, places.ravel()])
            yield f"{text} in c0", read
            yield f"{text}, in c0 and in c", then(read, partial(written_to, places))
    for name, places in zip(names, own, strict=True) if c0 is not None else ():
        without = np.where(np.isin(own.ravel(), places), 0, np.asarray(c0))
        yield f"the initial {name} has no effect", replace(problem, c0=without)


def of_directions(problem: Problem) -> Mistakes:
    rnn = problem.rnn
    if rnn.direction == "reverse":
        yield "the direction has no effect", replace(problem, rnn=replace(rnn, direction="forward"))

    def flipped(outputs: Outputs, ends: Array) -> Outputs:
        y = outputs.y.copy()
        for row, end in enumerate(ends):
            y[:end, row, -rnn.state_size :] = outputs.y[:end, row, -rnn.state_size :][::-1]
        return outputs._replace(y=y)

    for ends in (problem.ends, np.full_like(problem.ends, len(problem.x))):
        if any(rnn.reversed):
            text = "the reverse outputs are left in processing order"
            yield text, then(problem, partial(flipped, ends=ends))
    if rnn.num_directions == 1:
        return
    for text, taken in (
        ("the directions' weights are swapped", (1, 0)),
        ("the reverse direction uses the forward one's weights", (0, 0)),
    ):
        weights = tuple(tuple(layer[each] for each in taken) for layer in rnn.weights)
        yield text, replace(problem, rnn=replace(rnn, weights=weights))
    halves = np.arange(rnn.output_size).reshape(2, -1)
    text = "the directions are interleaved in y"
    yield text, then(problem, lambda o: o._replace(y=o.y[:, :, halves.T.ravel()]))
    text = "the halves of y are swapped"
    yield text, then(problem, lambda o: o._replace(y=np.roll(o.y, rnn.state_size, axis=2)))
