"""The arrays of a case. Changing how they are drawn would change what old tokens mean."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from rnnbench.problems.cases import Case
from rnnbench.problems.problem import (
    FIRM_BIAS,
    FIRM_RECURRENT_GAIN,
    PREFIX_STEPS,
    Problem,
    reached_state,
)
from rnnbench.problems.tiling import OWN_STEPS, Tiling
from rnnbench.problems.tokens import Check, Lengths, States, Values
from rnnops import RNN, Precision, Weights
from rnnops.arrays import Array
from rnnops.reference.bounds import Expectation
from rnnops.reference.parts import named_arrays
from rnnops.rnn import weight_shapes

RESTART_STEPS = 4
_RECURRENT_GAIN = {Values.STRONG: 3.0, Values.CHAOTIC: 10.0, Values.FIRM: FIRM_RECURRENT_GAIN}
_INPUT_GAIN = {Values.SATURATED: 8.0, Values.HUGE: 150.0, Values.FIRM: 0.5}


@lru_cache(maxsize=2)
def expectation_of(problem: Problem) -> Expectation:
    """The one that was made to look for kinks mostly serves for judging too."""
    return problem.expect()


def problems_of(case: Case, precision: Precision) -> list[Problem]:
    """The calls that the case's check makes, the case's own first."""
    problems = rough_problems_of(case, precision)
    return list(map(_clear_of_kinks, problems)) if case.meets_kinks else problems


def rough_problems_of(case: Case, precision: Precision) -> list[Problem]:
    """The same but for some upstream gradients, which it takes the bounds to settle."""
    own = _tiled(case, case.tiling) if case.tiling else _draw(case, 0)
    match case.check:
        case Check.REPEAT | Check.LIVE_PULLBACKS | Check.SOAK | Check.SOAK_GRADIENTS:
            others = [replace(_draw(case, 1), rnn=own.rnn)]
        case Check.CONCURRENT | Check.CONCURRENT_GRADIENTS:
            shorter = replace(case, steps=(case.steps + 1) // 2)
            others = [replace(_draw(each, 1), rnn=own.rnn) for each in (case, shorter)]
            others.append(_draw(case, 2))
        case Check.OWN_MASK:
            others = [replace(own, dropout_seed=(own.dropout_seed or 0) ^ 1)]
        case Check.AFTER_LONGER:
            others = [replace(_draw(replace(case, steps=2 * case.steps + 3), 1), rnn=own.rnn)]
        case Check.AFTER_LARGER:
            steps, batch = 2 * case.steps + 3, 2 * case.batch + 5
            larger = replace(case, steps=steps, batch=batch, lengths=Lengths.OMITTED)
            others = [replace(_draw(replace(larger, states=States.GIVEN), 1), rnn=own.rnn)]
        case Check.OTHER_WEIGHTS:
            others = [replace(own, rnn=_draw(case, 1).rnn)]
        case Check.PULLBACK_TWICE:
            others = [replace(own, upstream=_draw(case, 1).upstream)]
        case Check.THEN_EVALUATE:
            others = [replace(own, upstream=None, dropout_seed=None)]
        case Check.RESTARTS:
            own, others = _restarted(own), []
        case _:
            others = []
    asked: dict[str, Any] = {"precision": precision, "requested": case.requested}
    return [replace(each, **asked) for each in (own, *others)]


def _draw(case: Case, variant: int) -> Problem:
    shape = [case.steps, case.batch, case.inputs, case.hidden]
    weights, inputs, ends, pulls = np.random.default_rng([case.seed, variant, *shape]).spawn(4)
    rnn = case.given_rnn or _draw_rnn(case, weights)
    rows = (case.layers * case.directions, case.batch)
    gain = np.float32(_INPUT_GAIN.get(case.values, 1))
    x = inputs.standard_normal((case.steps, case.batch, rnn.input_size), np.float32) * gain
    if rnn.cell.traits.declared:
        prefix = inputs.standard_normal((PREFIX_STEPS, *x.shape[1:]), np.float32) * gain
        # Every fourth row is fresh, since kernels test for that, and some test a whole batch.
        h0, c0 = reached_state(rnn, prefix, PREFIX_STEPS * (np.arange(case.batch) % 4 != 3))
    else:
        h0 = _uniform(inputs, (*rows, rnn.state_size), 0.9)
        c0 = _uniform(inputs, (*rows, case.hidden), 1.5)
        c0 = 50 * np.sign(c0) if case.values is Values.HUGE else c0
    dy, dh, dc = (
        pulls.standard_normal(each, np.float32)
        for each in ((case.steps, case.batch, rnn.output_size), h0.shape, (*rows, rnn.c_size))
    )
    upstream = (dy, dh, dc if rnn.has_cell_state else None)
    problem = Problem(
        rnn,
        x,
        h0 if case.states in (States.GIVEN, States.H_ONLY) else None,
        c0 if case.states in (States.GIVEN, States.C_ONLY) and rnn.has_cell_state else None,
        _draw_lengths(case, ends),
    )
    _plant_special_values(case.values, problem, dy)
    if not case.check.trains:
        return problem
    return replace(
        problem,
        upstream=(dy, None, None) if case.check is Check.DY_ONLY else upstream,
        dropout_seed=case.seed + variant + 1 if case.dropout_percent else None,
    )


def _uniform(generator: np.random.Generator, shape: tuple[int, ...], bound: float) -> Array:
    return (2 * generator.random(shape, np.float32) - 1) * np.float32(bound)


def _draw_rnn(case: Case, generator: np.random.Generator) -> RNN:
    """Every term of a pre-activation has a say at any size, so that losing one shows."""
    cell, reverse_cell = case.shape.cell, case.shape.reverse_cell
    state = case.projection or case.hidden
    absent = {"bias_ih": not case.bias, "bias_hh": not case.bias, "peepholes": not case.peepholes}
    absent["weight_ih"] = case.projected

    def draw(inputs: int) -> Weights:
        bounds = {
            "weight_ih": 1.4 / np.sqrt(inputs),
            "weight_hh": _RECURRENT_GAIN.get(case.values, 1) / np.sqrt(state // case.heads),
            "bias_ih": 0.5,
            "bias_hh": 0.5,
            "peepholes": 0.8,
            "vectors": 0.8,
            "projection": 1.7 / np.sqrt(case.hidden),
        }
        shapes = weight_shapes(cell, inputs, case.hidden, case.projection, case.heads)
        arrays = {name: _uniform(generator, shape, bounds[name]) for name, shape in shapes.items()}
        if case.values is Values.FIRM:
            arrays["bias_ih"] += FIRM_BIAS * np.sign(arrays["bias_ih"])
        if case.values is Values.MEMORY:
            arrays["bias_ih"][case.hidden : 2 * case.hidden] += 4  # the LSTM's f, the GRU's z
        if case.values is Values.COUNTING:
            i, f, g, _ = np.split(arrays["bias_ih"], 4)
            i[...], f[...], g[...] = i + 4, f + 12, g + 3 * np.sign(g)
        return Weights(**{name: array for name, array in arrays.items() if not absent.get(name)})

    weights = tuple(
        tuple(
            draw(state * case.directions if layer else case.shape.inputs)
            for _ in range(case.directions)
        )
        for layer in range(case.layers)
    )
    return RNN(
        *(cell, weights),
        direction=case.direction,
        dropout=case.dropout_percent / 100,
        reverse_cell=reverse_cell,
        heads=case.heads,
        units=None if weights[0][0].arrays() else case.hidden,
    )


def _draw_lengths(case: Case, generator: np.random.Generator) -> Array | None:
    steps, batch = case.steps, case.batch
    if case.lengths is Lengths.OMITTED:
        return None
    if case.lengths in (Lengths.FULL, Lengths.ALL_ZERO) or not steps:
        return np.full(batch, steps if case.lengths is Lengths.FULL else 0, np.int32)
    is_short = case.lengths in (Lengths.SHORT, Lengths.SHORT_SOME_ZERO)
    longest = max(steps - 1, 1) if is_short else steps
    lengths = generator.integers(1, longest, batch, np.int32, endpoint=True)
    # The first rows are in neither order, and sorting them is not its own inverse.
    first = [max(longest // 2, 1), 1, longest]
    if case.lengths.has_zero:
        first = [0, longest, max(longest // 2, 1), 0]
    lengths[: len(first)] = first[:batch]
    return lengths


def _plant_special_values(values: Values, problem: Problem, dy: Array) -> None:
    x = problem.x
    if not x.size:
        return
    row = int(np.argmax(np.roll(problem.ends, -1)) + 1) % x.shape[1]  # a longest row, if not row 0
    middle = problem.ends[row] // 2
    match values:
        case Values.SILENCE:
            x[1:] = 0
        case Values.NAN:
            x[middle, row, -1] = np.nan
        case Values.INFINITE:
            x[middle, row, -1], x[0, row - 1, -1] = np.inf, -np.inf
        case Values.NAN_PADDING:
            padding = ~problem.valid[:, :, 0]
            x[padding] = dy[padding] = np.nan
            x[padding, 1::2] = np.inf


def _restarted(problem: Problem) -> Problem:
    """A long sequence as a batch of short ones, each from the state that the reference had there.

    Chaos makes the later steps of the whole impossible to judge, but not those of the pieces.
    """
    length = min(RESTART_STEPS, len(problem.x))
    pieces = np.split(problem.x[: len(problem.x) // length * length], len(problem.x) // length)
    states: list[Any] = []
    h, c = problem.h0, problem.c0
    for piece in (pieces[-1], *pieces[:-1]):
        (_, h, c), _ = Problem(problem.rnn, piece, h, c).solve()
        states.append((h, c))
    h0, c0 = (
        None if each[0] is None else np.concatenate(each, axis=1).astype(np.float32)
        for each in zip(*states, strict=True)
    )
    return Problem(problem.rnn, np.concatenate(pieces, axis=1), h0, c0)


def _tiled(case: Case, tiling: Tiling) -> Problem:
    """The small problem. Nothing pulls on what repeats, so the weights' gradients are its own."""
    steps, rows = tiling
    small = replace(case, steps=steps.small, batch=rows.small, check=case.check.plain)
    problem = replace(_draw(small, 0), tiling=tiling)
    pulls = [each for each in problem.upstream or () if each is not None]
    for each in pulls:
        each[:, rows.repeated] = 0
    if not steps.added:
        return problem
    for dy in pulls[:1]:
        dy[OWN_STEPS:-OWN_STEPS] = 0
    ends = _draw_lengths(replace(small, steps=OWN_STEPS), np.random.default_rng(case.seed))
    lengths = None if ends is None else np.where(ends, ends + steps.small - OWN_STEPS, 0)
    return replace(problem, x=problem.x[np.arange(steps.small) % steps.period], lengths=lengths)


def forgets(problem: Problem, expectation: Expectation) -> bool:
    """Whether a tiled problem's answer stays the same when its steps are repeated."""
    if not problem.tiling or not problem.tiling.steps.added:
        return True
    steps, rows = problem.tiling
    tiling = Tiling(steps.with_copies(1), rows.with_copies(0))
    longer, due = (
        problem.spread(tiling).solve(),
        named_arrays(expectation.outputs, expectation.gradients),
    )
    # Thousands of repeats could add up what one changes.
    least = 2e-15 if problem.precision == "float64" else 1e-11
    return all(
        np.allclose(array, due[name], rtol=least, atol=least * np.abs(due[name]).max(initial=1))
        for choose in (np.minimum, np.maximum)
        for name, array in named_arrays(*problem.folded(longer, choose, tiling)).items()
    )


def _clear_of_kinks(problem: Problem) -> Problem:
    """Zero the upstream gradients of rows that pass so near a kink that either slope is right.

    They then add nothing to the weights' gradients, which can be judged as sharply as any.
    """
    if problem.upstream is None:
        return problem
    kinked = expectation_of(problem).kinked_rows[:, None]
    if not kinked.any():
        return problem
    upstream = [None if each is None else np.where(kinked, 0, each) for each in problem.upstream]
    return replace(problem, upstream=tuple(upstream))  # type: ignore[arg-type]
