"""Which cases there are: the default set, and random ones beyond it."""

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnnbench.problems.cases import Case
from rnnbench.problems.cells import CellLike, NamedCell, named_cells, shipped_cells
from rnnbench.problems.shapes import word_options
from rnnbench.problems.tokens import (
    DEFAULTS,
    NAMED_ACTIVATIONS,
    Check,
    Lengths,
    Recipe,
    States,
    Values,
    read_token,
)
from rnnops import InputError
from rnnops.options import DIFFERENTIABLE
from rnnops.rnn import DIRECTIONS

# Each classic cell, and each form that kernels tend to have a code path of its own for.
_TRAINED_FORMS = ("lstm", "gru", "gru-before", "vanilla")
_FORMS = (*_TRAINED_FORMS, "darknet")
_OPTIONS = {
    "lstm": ("peep", "proj3", "clip", "coupled", "peep-clip", "peep-coupled", "peep-proj3-clip"),
    "gru": ("clip",),
    "gru-before": ("clip",),
    "vanilla": ("clip", "act.relu", "act.sigmoid", "act.relu-clip"),
    "darknet": ("shortcut", "act.leaky_relu2.tanh-shortcut"),
}
_OWN_REVERSE_ACTIVATIONS = {
    "lstm": "revact.sigmoid.relu.sigmoid",
    "gru": "revact.tanh.sigmoid",
    "gru-before": "revact.sigmoid.relu",
    "vanilla": "act.tanh-revact.relu",
    "darknet": "revact.tanh.relu",
}
_SHAPE = "t{}n{}i{}h{}"
# (steps, rows, inputs, units): each side of the widths of vectors, tiles, warps and blocks.
_BORDERS = (
    (3, 1, 1, 1),
    (4, 2, 7, 15),
    (3, 7, 17, 16),
    (9, 8, 16, 17),
    (3, 9, 33, 31),
    (5, 1, 32, 32),
    (3, 17, 9, 33),
    (17, 13, 40, 49),
    (4, 16, 64, 64),
    (3, 33, 63, 65),
    (33, 4, 130, 96),
    (6, 1, 128, 128),
    (3, 65, 24, 127),
    (4, 5, 257, 129),
    (3, 32, 48, 256),
    (3, 3, 20, 257),
)
_WIDE = (
    "lstm-t3n9i12h512-state",
    "gru-t3n2i515h513-state",
    "gru-t3n18i8h385-before-bi-ragged",
    "vanilla-t4n35i1030h520-state-ragged",
    "lstm-t2n3i8h1100-state",
    "gru-t3n10i8h1030-before-state",
    "vanilla-t3n1i8h1101-bi-state",
    "lstm-t4n19i30h300-proj130-peep-bi-state-ragged",
    "lstm-t5n6i20h70-proj33-l2-state",
    "lstm-t3n130i10h24-bi-state-ragged",
    "gru-t3n260i6h20-state-ragged",
    "lstm-t70n40i24h72-state-ragged",
    "gru-t40n12i40h160-l2-bi-ragged",
)
_HEADS_AND_PROJECTED_INPUT = (
    "lstm-t5n4i3h6-heads2-state",
    "lstm-t4n5i7h68-l2-bi-heads4-peep-state-ragged-grad",
    "gru-t4n9i5h96-heads3-state-ragged-grad",
    "vanilla-t5n1i4h34-rev-heads2-state",
    "darknet-t4n3i4h6-heads2-state",
    "lstm-t5n4h19-noih-peep-proj3-state-ragged-grad",
    "gru-t5n4h6-noih-state",
    "gru-t5n4h19-bi-noih-before-state-ragged-nanpad-grad",
    "vanilla-t5n4h6-noih-nobias-ragged-grad",
)
_LONG = (
    "lstm-t1030n2i6h20-state",
    "gru-t1000n3i5h12-rev-ragged",
    "vanilla-t1025n3i4h18-bi-state-ragged",
    "gru-t260n2i8h40-before-state-memory",
    "lstm-t257n3i5h33-bi-ragged-memory",
    "lstm-t300n1i3h24-counting",
    "lstm-t130n1i16h64-state-strong",
    "gru-t129n3i8h24-l2-strong",
    "darknet-t300n2i5h20-act.tanh.tanh-state",
    "lstm-t200n2i4h16-nobias-state-silence",
    "lstm-t130n3i5h12-state-ragged-grad",
    "gru-t260n2i5h14-rev-state-grad",
    "vanilla-t520n3i4h9-ragged-grad",
)

# These need sizes or options of their own, and most take long.
_STRAINS = (Check.TILED, Check.SOAK, Check.CONCURRENT)
_QUICK_CHECKS = [e for e in Check if e.manner not in _STRAINS and e is not Check.OWN_MASK]
# Past 65,535 steps, past 65,535 rows, and past 65,536 steps times rows with neither so large.
# A state of 24 values is the narrowest whose bounds take the fewest runs of the reference.
_MANY_STEPS, _MANY_ROWS, _MANY_OF_BOTH = "t66000n1i2h24", "t1n66000i2h2", "t16n4200i3h3"


def default_cases(
    seed: int = 0, max_size: int | None = None, cells: Iterable[CellLike] = ()
) -> list[Case]:
    """The fixed set, small and plain cases first. Another seed gives the same cases other values.

    `max_size` keeps those whose `size`, in multiply-adds, is no greater. With `cells`, each a cell,
    its class or MODULE:CLASS, the cases are theirs alone.
    """
    given = named_cells(cells)
    chosen = {each.word: each for each in given} or shipped_cells()
    declared = (
        _of_declared(each, bool(given)) for each in chosen.values() if each.cell.traits.declared
    )
    classic = (_small(), _plain(), _activations(), _gradients(), _sizes(), _LONG, _strains())
    tokens = itertools.chain(*classic, _HEADS_AND_PROJECTED_INPUT, *declared)
    recipes = dict.fromkeys(replace(read_token(token), seed=seed) for token in tokens)
    cases = (
        Case.of(each, chosen[each.cell], requested=bool(given))
        for each in recipes
        if each.cell in chosen
    )
    kept = [case for case in cases if max_size is None or case.size <= max_size]
    return sorted(kept, key=_plainest_first)


def _plainest_first(case: Case) -> tuple[int, ...]:
    """A fault should first show where it is easiest to read: small, ordinary, and with a state."""
    odd = bool(case.values) or case.hidden < 4 or case.steps < 2 or not case.batch
    bulk = max(case.size.bit_length() // 2, 8)
    return bulk, bool(case.check), odd, not case.states, len(case.options())


def _token(form: str, shape: str, *words: str) -> str:
    cell, *own = form.split("-")
    return "-".join(filter(None, [cell, shape, *own, *words]))


def _small() -> Iterator[str]:
    for form in _FORMS:
        for words in (
            *("", "state", "nobias", "nobias-state-short", "full", "rev-state", "bi-state"),
            *("ragged", "state-short", "rev-state-ragged", "bi-short", "bi-state-ragged-nanpad"),
            *(
                "state-zeroshort",
                "bi-zeroshort",
                "bi-state-ragged-guarded",
                "l2-bi-state-batchfirst",
            ),
            *("state-zerolen", "bi-l2-state-zerolen", "state-idle"),
            *("l2-state", "l2-rev-ragged", "l2-bi-state-ragged", "l3-bi-state", "l2-drop50"),
            *("state-saturated", "state-huge", "state-nan", "bi-ragged-nan"),
            *("state-ragged-repeat", "short-resized", "bi-state-reweighted"),
            *("bi-state-ragged-strided", "l2-state-chunks", "bi-state-ragged-rows"),
        ):
            yield _token(form, "t5n4i3h6", words)
        if form in _TRAINED_FORMS:
            yield _token(form, "t5n4i3h6", "state-inf")
        for shape in ("t0n2i3h4", "t3n0i3h4"):
            yield from (_token(form, shape, words) for words in ("state", "bi-l2"))
        yield _token(form, "t0n2i3h4", "resized")
        for option in _OPTIONS[form]:
            yield _token(form, "t4n3i5h7", option, "state")
            yield _token(form, "t4n5i6h19", option, "l2-bi-state-ragged")
        yield _token(form, "t4n3i5h6", "bi-state", _OWN_REVERSE_ACTIVATIONS[form])
        yield _token(form, "t1n1i5h6", "state")
        yield _token(form, "t1n3i6h6", "l2-bi-state")
        yield _token(form, "t6n9i8h40", "state-saturated")
        yield _token(form, "t6n21i20h70", "bi-state-ragged-threads")
        yield _token(form, "t120n2i4h24", "state-chaotic-restarts")
    yield from ("lstm-t4n3i5h6-h0", "lstm-t4n3i5h6-c0", "lstm-t4n3i5h6-l2-bi-c0-proj2")
    yield from ("lstm-t5n4i3h6-nobias-peep-state", "lstm-t9n4i3h6-proj4-state-ragged-chunks")
    yield from ("lstm-t4n3i5h6-clip-state-huge", "lstm-t4n3i5h6-clip-peep-state-nan")
    yield from ("vanilla-t4n3i5h6-act.relu-nan", "vanilla-t3n3i5h6-act.relu-state-saturated")
    yield from ("gru-t5n2i3h6-l5-state", "lstm-t40n2i4h24-chaotic", "gru-t40n2i4h24-chaotic")
    yield from ("lstm-t8n1i32h260-state-threads", "gru-t8n2i32h200-before-state-threads")
    yield from ("lstm-t12n9i16h130-bi-ragged-repeat", "gru-t3n2i16h130-short-resized")


def _plain() -> Iterator[str]:
    """Many kernels claim only one forward layer, and they too must meet every check and border."""
    for form in _TRAINED_FORMS:
        for check in _QUICK_CHECKS:
            if check is not Check.RESTARTS:
                yield _token(form, "t6n3i4h9", "state", check)
        yield _token(form, "t6n3i4h9", "resized")
        yield _token(form, "t5n4i3h6", "state-ragged-nanpad")
        yield _token(form, "t5n4i3h6", "state-ragged-nanpad-grad")
        yield _token(form, "t5n19i9h66", "state-threads")
        yield _token(form, "t300n2i3h8", "state")
        yield _token(form, "t4n4i4h4", "batchfirst")  # no shape gives a mix-up away
        yield _token(form, "t3n1i17h33", "guarded")
        for turn, shape in enumerate(_BORDERS):
            if form in ("lstm", "gru") or turn % 2:
                yield _token(form, _SHAPE.format(*shape), "state")


def _activations() -> Iterator[str]:
    """Every activation alone, and in turn in each place of the gated cells."""
    for turn, name in enumerate(NAMED_ACTIVATIONS):
        yield f"vanilla-t3n6i4h5-act.{name}-state"
        yield f"darknet-t2n8i4h9-act.{name}.{name}-state-saturated"
        gated = (
            f"lstm-t3n6i4h5-act.sigmoid.{name}.tanh",
            f"gru-t3n6i4h5-act.sigmoid.{name}",
            f"lstm-t3n6i4h5-act.sigmoid.tanh.{name}",
        )
        yield f"{gated[turn % 3]}-state"
    for gate in ("hard_sigmoid", "hard_sigmoid2", "tanh", "softsign"):
        yield f"lstm-t3n3i4h5-act.{gate}.tanh.tanh-state"
        yield f"gru-t3n3i4h5-act.{gate}.tanh-state"
    yield "lstm-t3n3i4h5-bi-act.hard_sigmoid2.elu2.scaled_tanh2-revact.sigmoid.affine2.leaky_relu2"


def _gradients() -> Iterator[str]:
    for form in _TRAINED_FORMS:
        for words in (
            *("grad.dy", "state-grad", "nobias-grad", "rev-state-ragged-grad", "bi-short-grad.dy"),
            *("bi-state-ragged-nanpad-grad", "l2-state-zerolen-grad", "l3-bi-state-ragged-grad"),
            *("state-saturated-grad", "l3-bi-drop30-state-ragged-grad", "l2-drop100-grad"),
            *("l2-drop50-grad.eval", "l2-bi-state-ragged-grad.twice", "l2-state-ragged-grad.live"),
            *(
                "bi-state-ragged-grad.strided",
                "state-zeroshort-grad",
                "state-ragged-grad.batchfirst",
            ),
        ):
            yield _token(form, "t5n4i3h6", words)
        yield from (_token(form, shape, "state-grad") for shape in ("t0n2i3h4", "t3n0i3h4"))
        yield _token(form, "t1n1i5h6", "state-grad")
        yield _token(form, "t4n6i3h8", "l2-drop50-state-grad.mask")
        yield _token(form, "t6n21i20h70", "bi-state-ragged-grad.threads")
        # Many short, narrow rows: at any precision, some stay clear of the kinks.
        yield _token(form, "t2n24i3h2", "bi-state-grad", _OWN_REVERSE_ACTIVATIONS[form])
        for option in _OPTIONS[form]:
            yield _token(form, "t2n24i3h4", option, "state-grad")
            yield _token(form, "t4n5i6h19", option, "l2-bi-state-ragged-grad")
    yield "lstm-t4n6i3h5-l3-bi-drop30-state-ragged-grad.mask"
    yield "lstm-t2n24i3h3-act.sigmoid.relu.relu-state-grad"
    yield "lstm-t3n4i3h5-act.tanh.sigmoid.sigmoid-peep-c0-grad"
    yield "vanilla-t6n9i20h70-act.relu-bi-state-ragged-firm-grad"


def _sizes() -> Iterator[str]:
    words = ("state", "bi-state-ragged", "rev-state", "state-ragged", "bi")
    for turn, shape in enumerate(_BORDERS):
        sizes = _SHAPE.format(*shape)
        for offset, form in enumerate(_FORMS):
            yield _token(form, sizes, words[(turn + offset) % 5])
            if form in _TRAINED_FORMS and (offset < 2 or (turn + offset) % 2):
                yield _token(form, sizes, words[(turn + offset + 1) % 5], "grad")
    for token in _WIDE:
        yield from (token, f"{token}-grad")


def _strains() -> Iterator[str]:
    for form in _TRAINED_FORMS:
        yield from (_token(form, each, "tiled") for each in (_MANY_STEPS, _MANY_OF_BOTH))
        yield _token(form, _MANY_ROWS, "state-tiled")
        yield _token(form, "t2n4i4h32", "soak")
        yield _token(form, "t4n4i16h32", "state-concurrent")
    yield f"gru-{_MANY_STEPS}-rev-ragged-tiled"
    yield f"lstm-{_MANY_STEPS}-grad.tiled"
    yield "lstm-t4n1100i3h5-l2-bi-state-ragged-tiled"
    for form in ("lstm", "gru"):
        yield _token(form, _MANY_OF_BOTH, "state-grad.tiled")
        yield _token(form, "t2n4i4h32", "state-grad.soak")
        yield _token(form, "t2n4i8h24", "state-grad.concurrent")


def _of_declared(named: NamedCell, is_asked_for: bool) -> Iterator[str]:
    """A cell's cases, from its traits alone. Many are of one forward layer, as many kernels are."""
    cell, small = named.cell, "t5n4i3h6"
    forward = (
        *("", "state", "nobias-state-short", "rev-state-ragged", "l2-bi-state-zerolen"),
        *("state-idle", "state-ragged-nanpad", "l2-state-ragged-chunks"),
        *("state-saturated", "state-huge", "state-nan"),
    )
    backward = (
        *("nobias-grad", "state-ragged-nanpad-grad", "rev-state-short-grad"),
        *("l2-bi-drop30-state-zerolen-grad", "state-saturated-grad"),
    )
    words = [f"{small}-{each}" for each in (*forward, *backward)]
    words += [f"t4n3i4h9-state-{check}" for check in _QUICK_CHECKS if check]
    words += ["t1n1i5h6-state", "t0n2i3h4-state-grad", "t3n0i3h4-state-grad", "t0n2i3h4-resized"]
    words += ["t2n24i3h2-state-grad"]  # at any precision, some of these rows stay clear of kinks
    words += ["t5n4h6-noih-state", "t5n4h6-bi-noih-ragged-nanpad-grad"]
    words += ["t4n9h33-noih-nobias-state-grad", "t20n1h130-noih-state"]
    for turn, shape in enumerate(_BORDERS):
        own = ("state", "state-grad", "bi-state-ragged", "state", "state-ragged-grad")[turn % 5]
        words.append(f"{_SHAPE.format(*shape)}-{own}")
    words += ["t3n2i12h515-state", "t3n130i10h24-state-ragged", "t20n20i24h72-state-ragged"]
    words += ["t8n1i32h260-state-threads", "t4n19i9h66-bi-state-ragged-grad.threads"]
    words += ["t130n3i3h8-state", "t34n3i5h12-state-ragged-grad"]
    words += [f"{small}-state-zeroshort", f"{_MANY_STEPS}-tiled", "t2n33000i2h2-tiled"]
    if is_asked_for:  # these are slow, and try what a kernel mostly shares among its cells
        words += ["t1n4i4h32-soak", "t1n4i4h32-grad.soak", "t2n1100i2h4-grad.tiled"]
        words += ["t4n4i8h24-concurrent", "t3n4i8h24-grad.concurrent"]
        words += ["t3n6i3h8-l2-drop50-grad.mask"]
    if cell.states:
        words += [f"{small}-h0", f"{small}-c0"]
    if cell.recurrent:
        words += [f"{small}-heads2-state", f"{small}-heads6-state-grad", "t12n2i4h24-state-strong"]
        words += [f"{small}-l2-heads3-state-ragged-grad", "t3n9i9h128-heads4-state-grad"]
        words += ["t4n5i7h68-heads4-state-ragged", "t8n1i8h288-heads3-state-threads"]
        words += ["t5n19h72-heads4-noih-state-ragged-grad.threads"]
    for each in words:
        if not (cell.traits.no_gradient and "grad" in each):
            yield f"{named.word}-{each}"


def random_cases(seed: int, cells: Iterable[CellLike] = ()) -> Iterator[Case]:
    """An endless, repeatable stream of cases with random sizes and options; of `cells`, if any."""
    given, shipped = named_cells(cells), shipped_cells()
    candidates = given or [*shipped.values(), *[shipped["lstm"], shipped["gru"]] * 2]
    generator = np.random.default_rng(seed)

    def pick(choices: Iterable[Any], chance: float = 1.0) -> Any:
        """One of the choices, though the first unless `chance` says otherwise."""
        listed = list(choices)
        return listed[generator.integers(len(listed)) if generator.random() < chance else 0]

    def size(largest: int) -> int:
        """Evenly on a logarithmic scale, and often beside a power of two."""
        exponent = generator.uniform(0, np.log2(largest))
        return max(1, pick([round(2**exponent), 2 ** int(exponent) + pick([-1, 0, 1])]))

    while True:
        named, check = pick(candidates), pick([*_QUICK_CHECKS, *[Check.GRADIENTS] * 8], 0.6)
        cell, direction, traits = named.cell, pick(DIRECTIONS), named.cell.traits
        heads = pick([1, 2, 3, 4, 8], 0.3) if cell.recurrent else 1
        hidden, projected = heads * size(600 // heads), pick([False, True], 0.2)
        names = DIFFERENTIABLE if check.trains else NAMED_ACTIVATIONS
        first, second = (tuple(pick(names) for _ in cell.activations) for _ in range(2))
        activations = pick([(), first], 0.4)
        values = [each for each in Values if each not in (Values.NAN, Values.INFINITE)]
        options: dict[str, Any] = {
            name: pick([DEFAULTS[name], not DEFAULTS[name]], 0.6) for name in word_options(cell)
        }
        recipe = Recipe(
            *(named.word, size(6 if activations else 300), size(80)),
            *(0 if projected else size(300), hidden),
            layers=1 if projected else pick([1, 2, 3, 4], 0.4),
            direction=direction,
            heads=heads,
            projected=projected,
            bias=pick([True, False], 0.3),
            peepholes=traits.takes_peepholes and pick([False, True], 0.5),
            projection=pick([0, size(hidden)], 0.5) if traits.takes_projection else 0,
            activations=activations,
            reverse_activations=second if activations and direction == "bidirectional" else (),
            dropout_percent=pick([0, 25], 0.3),
            states=pick([*States][: 4 if cell.states else 2]),
            lengths=pick(Lengths, 0.8),
            values=pick(values, 0.3),
            check=check,
            seed=int(generator.integers(10**6)),
            **options,
        )
        try:
            case = Case.of(recipe, named, requested=bool(given))
        except InputError:  # the options contradict each other
            continue
        if case.size <= 10**8 and case.cell_steps <= 600:
            yield case


@dataclass(frozen=True)
class Shard:
    """One of `count` disjoint parts, numbered from 1. A case stays in its part as others come."""

    index: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str) -> "Shard":
        match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise InputError(f"shard is {text!r}; expected K/N with K from 1 to N, such as 2/4")
        return cls(int(match[1]), int(match[2]))

    def __contains__(self, case: Case) -> bool:
        return zlib.crc32(case.token.encode()) % self.count == self.index - 1
