"""Known mistakes. Each changes a problem, or its answer, into what a kernel that made it gives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import MISSING, fields, replace
from functools import partial
from itertools import combinations, permutations
from typing import Any, TypeAlias

import numpy as np

from rnnbench.problems.cells import chosen_options
from rnnbench.problems.problem import Answer, Problem
from rnnops import (
    Activation,
    Cell,
    DarknetCell,
    Gradients,
    GRUCell,
    InputError,
    LSTMCell,
    Outputs,
    Weights,
)
from rnnops.arrays import Array
from rnnops.formats.gates import GATE_ORDERS, reorder
from rnnops.reference.activations import Activated, with_slope
from rnnops.reference.cells import Act

# What to tell the user, and the changed problem or a way to the changed answer.
Mistake: TypeAlias = tuple[str, Problem | Callable[[], Answer]]
Mistakes: TypeAlias = Iterator[Mistake]

_MOST_PERMUTED = 4  # gates; of more, only each two are exchanged
_BY_GATE = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def forward_mistakes(problem: Problem) -> Mistakes:
    """Those that could apply, the likelier first."""
    families = (_options, _lengths, _biases, _layouts, _heads, _vectors, _states, _carried)
    for family in (*families, _directions, _rounding):
        yield from family(problem)
    for first, changed in _options(problem):  # whoever ignores one option often ignores two
        if first.endswith("no effect") and isinstance(changed, Problem):
            for second, mistake in (*_options(changed), *_lengths(changed)):
                if second.endswith("no effect"):
                    yield f"{first}, and {second}", mistake


def conventions(problem: Problem) -> Mistakes:
    """Other answers to what the specifications leave open."""
    idle = (problem.ends == 0)[:, None]

    def zeroed(outputs: Outputs) -> Outputs:
        y, h, c = outputs
        return Outputs(y, np.where(idle, 0, h), None if c is None else np.where(idle, 0, c))

    def repeated(outputs: Outputs) -> Outputs:
        steps = np.minimum(np.arange(len(problem.x))[:, None], problem.ends - 1).clip(0)
        return outputs._replace(y=np.take_along_axis(outputs.y, steps[:, :, None], axis=0))

    def clipping_all(activation: Activation, pre: Array, _: float | None) -> Activated:
        return with_slope(activation, pre, getattr(problem.rnn.cell, "clip", None))

    if idle.any():
        yield "a row with no steps gets a zero state", _then(problem, zeroed)
    if not problem.valid.all():
        yield "y repeats a row's last output in the padding", _then(problem, repeated)
    if isinstance(problem.rnn.cell, LSTMCell) and problem.rnn.cell.clip:
        yield "clip also bounds the output activation's input", _with_act(problem, clipping_all)


def _with_cell(problem: Problem, change: Callable[[Any], Cell]) -> Problem:
    rnn = problem.rnn
    reverse_cell = rnn.reverse_cell and change(rnn.reverse_cell)
    return replace(problem, rnn=replace(rnn, cell=change(rnn.cell), reverse_cell=reverse_cell))


def _with_options(problem: Problem, **options: Any) -> Problem:
    return _with_cell(problem, lambda cell: replace(cell, **options))


def _with_weights(problem: Problem, change: Callable[[Weights], Weights]) -> Problem:
    weights = tuple(tuple(map(change, layer)) for layer in problem.rnn.weights)
    return replace(problem, rnn=replace(problem.rnn, weights=weights))


def _changed(weights: Weights, names: tuple[str, ...], change: Callable[[Array], Array]) -> Weights:
    arrays = weights.arrays()
    return Weights(**arrays | {name: change(arrays[name]) for name in names if name in arrays})


def _with_arrays(problem: Problem, names: tuple[str, ...], change: Any) -> Problem:
    return _with_weights(problem, lambda weights: _changed(weights, names, change))


def _with_states(problem: Problem, change: Callable[[Array], Array]) -> Problem:
    h0, c0 = (None if state is None else change(state) for state in (problem.h0, problem.c0))
    return replace(problem, h0=h0, c0=c0)


def _with_act(problem: Problem, act: Act) -> Callable[[], Answer]:
    return lambda: problem.solve(lambda product, valid: act)


def _then(problem: Problem, change: Callable[[Outputs], Outputs]) -> Callable[[], Answer]:
    return lambda: (change(problem.solve()[0]), None)


def _options(problem: Problem) -> Mistakes:
    rnn, cell = problem.rnn, problem.rnn.cell
    if problem.dropout_seed is not None:
        yield "dropout has no effect", replace(problem, dropout_seed=None)
    if cell.traits.declared:
        usual = {each.name: each.default for each in fields(cell) if each.default is not MISSING}
        for name in (each for each in chosen_options(cell) if each in usual):
            with suppress(InputError):  # the option may decide what weights there are
                changed = _with_options(problem, **{name: usual[name]})
                yield f"the option {name} has no effect", changed
        return
    if rnn.has_peepholes:
        yield "the peepholes have no effect", _with_arrays(problem, ("peepholes",), np.zeros_like)
        for index, gate in enumerate("ifo"):
            without = partial(np.multiply, np.arange(3)[:, None] != index)
            text = f"the peephole of gate {gate} has no effect"
            yield text, _with_arrays(problem, ("peepholes",), without)
    if clip := getattr(cell, "clip", None):
        yield "clip has no effect", _with_options(problem, clip=None)

        def from_above(activation: Activation, pre: Array, bound: float | None) -> Activated:
            return with_slope(activation, np.minimum(pre, clip) if bound else pre, None)

        def sparing(spared: Activation, activation: Activation, pre: Array, bound: Any) -> Any:
            return with_slope(activation, pre, None if activation == spared else bound)

        yield "clip bounds only from above", _with_act(problem, from_above)
        for option, spared in zip(cell.activation_options()[:2], cell.activations, strict=False):
            yield f"clip does not bound {option}", _with_act(problem, partial(sparing, spared))
    if isinstance(cell, LSTMCell) and cell.coupled:
        yield "coupling the gates has no effect", _with_options(problem, coupled=False)
        from_f = _with_arrays(problem, _BY_GATE, _negating(1, rnn.hidden_size))
        from_f = _with_arrays(from_f, _BY_GATE, partial(reorder, source="figo", target="ifgo"))
        yield "the gates are coupled as i = 1 - f", from_f
    if isinstance(cell, GRUCell):
        other = "before" if cell.reset_after else "after"
        text = f"matches the other GRU form, with the reset {other} the product"
        yield text, _with_options(problem, reset_after=not cell.reset_after)
        text = "the update gate is inverted: h = z * n + (1 - z) * h"
        yield text, _with_arrays(problem, _BY_GATE, _negating(1, rnn.hidden_size))
    if isinstance(cell, DarknetCell) and cell.shortcut:
        yield "the shortcut has no effect", _with_options(problem, shortcut=False)
    if rnn.projection_size:
        first_units = _with_arrays(problem, ("projection",), lambda each: np.eye(*each.shape))
        yield "the projection has no effect: h is cut to its width", first_units
    yield from _activations(problem)


def _negating(gate: int, hidden: int) -> Callable[[Array], Array]:
    """A sigmoid of the negated input is one minus the sigmoid."""

    def negate(array: Array) -> Array:
        array = array.copy()
        array[gate * hidden : (gate + 1) * hidden] *= -1
        return array

    return negate


def _activations(problem: Problem) -> Mistakes:
    rnn, cell = problem.rnn, problem.rnn.cell
    options = cell.activation_options()
    usual = dict(zip(options, type(cell)().activations, strict=True))
    if rnn.reverse_cell:
        text = "the reverse direction uses the forward one's activations"
        yield text, replace(problem, rnn=replace(rnn, reverse_cell=None))
    if any(each.activations != tuple(usual.values()) for each in rnn.cells):
        yield "the choice of activations has no effect", _with_options(problem, **usual)
        for option, default in usual.items():
            yield f"{option} has no effect", _with_options(problem, **{option: default})

        def by_kind(cell: Any) -> Any:
            return replace(cell, **{option: getattr(cell, option).kind for option in options})

        yield "the activations' alpha and beta have no effect", _with_cell(problem, by_kind)
    for first, second in permutations(options, 2):
        other = {first: getattr(cell, second)}
        yield f"{second} is used in place of {first}", _with_options(problem, **other)
        swapped = _with_options(problem, **other, **{second: getattr(cell, first)})
        yield f"{' and '.join(sorted((first, second)))} are swapped", swapped
    for option in options:
        yield f"{option} is left out", _with_options(problem, **{option: "affine"})
        if getattr(cell, option).kind == "sigmoid":
            hard = _with_options(problem, **{option: "hard_sigmoid"})
            yield f"{option} is a hard sigmoid", hard


def _lengths(problem: Problem) -> Mistakes:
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
        yield "the state runs on through the padding", _then(padded, masked)
    in_order = np.sort(problem.lengths)[::-1]
    yield "the lengths are taken as sorted, longest first", replace(problem, lengths=in_order)
    one_more = np.minimum(problem.lengths + 1, len(problem.x))
    yield "each row runs one step too far", replace(problem, lengths=one_more)
    yield "each row stops one step early", replace(problem, lengths=(problem.lengths - 1).clip(0))


def _biases(problem: Problem) -> Mistakes:
    rnn = problem.rnn
    if not rnn.has_bias:
        return
    for text, names in (
        ("the recurrent bias has", ("bias_hh",)),
        ("the input bias has", ("bias_ih",)),
        ("the biases have", ("bias_ih", "bias_hh")),
    ):
        yield f"{text} no effect", _with_arrays(problem, names, np.zeros_like)

    def swapped(w: Weights) -> Weights:
        return replace(w, bias_ih=w.bias_hh, bias_hh=w.bias_ih)

    def merged(w: Any) -> Any:
        return replace(w, bias_ih=w.bias_ih + w.bias_hh, bias_hh=0 * w.bias_hh)

    if rnn.cell.recurrent:
        yield "the two biases are swapped", _with_weights(problem, swapped)
        yield "the two biases are added up front", _with_weights(problem, merged)
    if "f" in rnn.cell.gates:
        one = np.repeat([gate == "f" for gate in rnn.cell.gates], rnn.hidden_size)
        yield "1 is added to the forget gate", _with_arrays(problem, ("bias_ih",), one.__add__)


def _other_orders(own: Sequence[str], known: dict[str, str]) -> Iterator[tuple[Sequence[str], str]]:
    """Each other order of the gates, and its name."""
    swaps = (order for order, _ in _swaps(own))
    for order in permutations(own) if len(own) <= _MOST_PERMUTED else swaps:
        users = [name for name, theirs in known.items() if tuple(theirs) == order]
        if order != tuple(own):
            yield order, ",".join(order) + (f" (as in {', '.join(users)})" if users else "")


def _gate_orders(cell: Cell) -> Iterator[tuple[Sequence[str], str]]:
    formats = {} if cell.traits.declared else GATE_ORDERS
    return _other_orders(cell.gates, {name: str(each.of(cell)) for name, each in formats.items()})


def _layouts(problem: Problem) -> Mistakes:
    rnn, gates = problem.rnn, len(problem.rnn.cell.gates)
    for order, name in _gate_orders(rnn.cell):
        read = partial(reorder, source=order, target=rnn.cell.gates)
        yield f"matches gate order {name}", _by_gate(problem, read)
        yield f"the biases match gate order {name}", _with_arrays(problem, _BY_GATE[2:], read)
    known = {name: each.peepholes for name, each in GATE_ORDERS.items()}
    for order, name in _other_orders("ifo", known) if rnn.has_peepholes else ():
        read = partial(reorder, source=order, target="ifo")
        yield f"matches peephole order {name}", _with_arrays(problem, ("peepholes",), read)

    def transposed(matrix: Array) -> Array:
        return matrix.reshape(matrix.shape[::-1]).T

    def blocks_transposed(matrix: Array) -> Array:
        return np.concatenate([transposed(block) for block in np.split(matrix, gates)])

    def interleaved(array: Array) -> Array:
        return array.reshape(-1, gates, *array.shape[1:]).swapaxes(0, 1).reshape(array.shape)

    for name in ("weight_hh", "weight_ih", "projection"):
        yield f"{name} is read transposed", _with_arrays(problem, (name,), transposed)
    for name in ("weight_hh", "weight_ih"):
        text = f"each gate's block of {name} is read transposed"
        yield text, _with_arrays(problem, (name,), blocks_transposed)
    yield (
        "the gates are read interleaved, unit by unit",
        _by_gate(problem, interleaved),
    )
    steps, batch, inputs = problem.x.shape
    batch_major = problem.x.reshape(batch, steps, inputs).swapaxes(0, 1)
    yield "x is read batch first", replace(problem, x=batch_major)


def _by_gate(problem: Problem, change: Callable[[Array], Array]) -> Problem:
    """Projected input stands by gate too."""
    changed = _with_arrays(problem, _BY_GATE, change)
    return replace(changed, x=change(problem.x.T).T) if problem.rnn.projected else changed


def _heads(problem: Problem) -> Mistakes:
    rnn = problem.rnn
    gates, heads, size = len(rnn.cell.gates), rnn.heads, rnn.head_size
    if heads == 1:
        return

    def reading_first_head(weights: Weights) -> Weights:
        assert weights.weight_hh is not None
        wide = np.pad(weights.weight_hh, [(0, 0), (0, rnn.hidden_size - size)])
        return replace(weights, weight_hh=wide)

    def blocks(shape: tuple[int, ...], *axes: int) -> Callable[[Array], Array]:
        """An array that is read as of this shape, and then put into the right order."""
        return lambda array: array.reshape(shape).transpose(axes).reshape(array.shape)

    weights = tuple(tuple(map(reading_first_head, layer)) for layer in rnn.weights)
    text = "the heads have no effect: every unit multiplies the first head's h"
    yield text, replace(problem, rnn=replace(rnn, weights=weights, heads=1))
    for text, read in (
        (
            "each head's block of weight_hh is read transposed",
            blocks((gates, heads, size, size), 0, 1, 3, 2),
        ),
        ("weight_hh is read head first", blocks((heads, gates, size, size), 1, 0, 2, 3)),
        (
            "weight_hh is read as [heads, inputs, gates, units]",
            blocks((heads, size, gates, size), 2, 0, 3, 1),
        ),
    ):
        yield text, _with_arrays(problem, ("weight_hh",), read)
    yield (
        "the gates are read head by head",
        _by_gate(problem, blocks((heads, gates, size, -1), 1, 0, 2, 3)),
    )


def _vectors(problem: Problem) -> Mistakes:
    names = problem.rnn.cell.vectors

    def with_vectors(change: Callable[[Array], Array]) -> Problem:
        return _with_arrays(problem, ("vectors",), change)

    for index, name in enumerate(names):
        own = np.arange(len(names))[:, None] == index
        for neutral in (0, 1):  # one that is added, or one that multiplies
            yield f"the vector {name} has no effect", with_vectors(partial(np.where, own, neutral))
    for order, swapped in _swaps(names):
        yield (
            f"the vectors {swapped} are swapped",
            with_vectors(partial(reorder, source=order, target=names)),
        )
    if names:
        yield "the vectors have no effect", with_vectors(np.zeros_like)
        yield (
            "the vectors are read unit by unit",
            with_vectors(lambda each: each.reshape(-1, len(names)).T),
        )


def _swaps(names: Sequence[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """The order with each two exchanged, and words for those two."""
    for first, second in combinations(names, 2):
        other = {first: second, second: first}
        yield tuple(other.get(name, name) for name in names), f"{first} and {second}"


def _carried(problem: Problem) -> Mistakes:
    """Of a cell whose `c` holds several states side by side."""
    names, c0 = problem.rnn.cell.states, problem.c0
    if len(names) < 2:
        return
    own = np.arange(problem.rnn.c_size).reshape(len(names), -1)
    layouts = [
        (f"the states {both} are swapped", reorder(own, order, names))
        for order, both in _swaps(names)
    ]
    layouts.append(("the states are interleaved", own.reshape(-1, len(names)).T))

    def written_to(places: Array, outputs: Outputs) -> Outputs:
        assert outputs.c is not None
        return outputs._replace(c=outputs.c[:, :, np.argsort(places, axis=None)])

    for text, places in layouts:
        yield f"{text} in the final c", _then(problem, partial(written_to, places))
        if c0 is not None:
            read = replace(problem, c0=c0[:, :, places.ravel()])
            yield f"{text} in c0", read
            yield f"{text}, in c0 and in c", _then(read, partial(written_to, places))
    for name, places in zip(names, own, strict=True) if c0 is not None else ():
        without = np.where(np.isin(own.ravel(), places), 0, np.asarray(c0))
        yield f"the initial {name} has no effect", replace(problem, c0=without)


def _states(problem: Problem) -> Mistakes:
    rnn, h0, c0 = problem.rnn, problem.h0, problem.c0
    layers, directions = rnn.num_layers, rnn.num_directions
    yield "h0 has no effect", replace(problem, h0=None)
    yield "c0 has no effect", replace(problem, c0=None)
    yield "the initial states have no effect", replace(problem, h0=None, c0=None)
    if rnn.c_size == rnn.state_size and not rnn.projection_size:
        yield "h0 and c0 are swapped", replace(problem, h0=c0, c0=h0)
        yield "h and c are swapped", _then(problem, lambda o: Outputs(o.y, o.c, o.h))  # type: ignore[arg-type]
    own = np.arange(layers * directions).reshape(layers, directions)
    for text, taken in (
        ("every layer starts from the first layer's state", own[[0] * layers]),
        ("the layers' initial states are in reverse order", own[::-1]),
        ("both directions start from the forward one's state", own[:, [0] * directions]),
        ("the directions' initial states are swapped", own[:, ::-1]),
        ("the initial states are read direction first", own.reshape(directions, layers).T),
    ):
        yield text, _with_states(problem, partial(np.take, indices=taken.ravel(), axis=0))
    first_row = partial(np.take, indices=[0] * problem.x.shape[1], axis=1)
    yield "every row starts from the first row's state", _with_states(problem, first_row)
    yield (
        "the recurrent weights have no effect",
        _with_arrays(problem, _BY_GATE[1:2], np.zeros_like),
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


def _directions(problem: Problem) -> Mistakes:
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
            yield text, _then(problem, partial(flipped, ends=ends))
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
    yield text, _then(problem, lambda o: o._replace(y=o.y[:, :, halves.T.ravel()]))
    text = "the halves of y are swapped"
    yield text, _then(problem, lambda o: o._replace(y=np.roll(o.y, rnn.state_size, axis=2)))


def with_mantissa(array: Array, bits: int) -> Array:
    """Rounded to this many significant bits."""
    mantissa, exponent = np.frexp(array)
    rounded: Array = np.ldexp(np.round(mantissa * 2**bits), exponent - bits)
    return rounded


def _rounding(problem: Problem) -> Mistakes:
    for name, bits in (("bfloat16", 8), ("float16 or TF32", 11)):
        rounded = partial(with_mantissa, bits=bits)
        for which, names in (("weights", _BY_GATE), ("matrices", _BY_GATE[:2])):
            yield f"the {which} are rounded to {name}", _with_arrays(problem, names, rounded)


def gradient_mistakes(problem: Problem) -> Mistakes:
    """Mistakes of a backward pass whose forward pass is right."""
    assert problem.upstream is not None
    dy, dh, dc = problem.upstream
    outputs, right = problem.solve()
    assert right is not None

    def backward_of(other: Problem) -> Callable[[], Answer]:
        return lambda: (outputs, other.solve()[1])

    def giving(gradients: Gradients) -> Callable[[], Answer]:
        return lambda: (outputs, gradients)

    def with_weights(names: tuple[str, ...], change: Any) -> Callable[[], Answer]:
        weights = tuple(tuple(_changed(w, names, change) for w in each) for each in right.weights)
        return giving(right._replace(weights=weights))

    def unclipped_slope(activation: Activation, pre: Array, clip: float | None) -> Activated:
        return with_slope(activation, pre.clip(-clip, clip) if clip else pre, None)

    yield "dh has no effect", backward_of(replace(problem, upstream=(dy, None, dc)))
    yield "dc has no effect", backward_of(replace(problem, upstream=(dy, dh, None)))
    yield "dh and dc have no effect", backward_of(replace(problem, upstream=(dy, None, None)))
    if not problem.rnn.cell.traits.declared:
        yield "gradients flow through clipped values", _with_act(problem, unclipped_slope)
    for name, gradient in zip(("x", "h0", "c0"), right, strict=False):
        if gradient is not None:
            zero: Any = {name: np.zeros_like(gradient)}
            yield f"the gradient of {name} is zero", giving(right._replace(**zero))
    everything = tuple(problem.rnn.weights[0][0].arrays())
    for name in everything:
        yield f"the gradient of {name} is zero", with_weights((name,), np.zeros_like)
    for axis, name in enumerate(("steps", "batch")):
        averaged = with_weights(everything, partial(np.multiply, 1 / max(dy.shape[axis], 1)))
        yield f"the weights' gradients are averaged over the {name}", averaged
    for order, name in _gate_orders(problem.rnn.cell):
        written = partial(reorder, source=problem.rnn.cell.gates, target=order)
        yield f"the weights' gradients are in gate order {name}", with_weights(_BY_GATE, written)
    if problem.rnn.cell.recurrent:
        copied = tuple(tuple(replace(w, bias_hh=w.bias_ih) for w in each) for each in right.weights)
        yield "both biases get the input bias's gradient", giving(right._replace(weights=copied))
