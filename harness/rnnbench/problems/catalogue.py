"""Which cases there are: the default set, and random ones beyond it."""

import itertools
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rnnbench.problems.cases import NAMED_ACTIVATIONS, Case, Check, Lengths, States, Values
from rnnops import InputError
from rnnops.options import CELLS, DIFFERENTIABLE
from rnnops.rnn import DIRECTIONS

# Each cell, and each form that kernels tend to have a code path of its own for.
_FORMS = ("lstm", "gru", "gru-before", "vanilla", "darknet")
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
_LONG = (
    "lstm-t1030n2i6h20-state",
    "gru-t1000n3i5h12-rev-ragged",
    "vanilla-t1025n3i4h18-bi-state-ragged",
    "gru-t260n2i8h40-before-state-memory",
    "lstm-t257n3i5h33-bi-ragged-memory",
    "lstm-t130n1i16h64-state-strong",
    "gru-t129n3i8h24-l2-strong",
    "darknet-t300n2i5h20-act.tanh.tanh-state",
    "lstm-t200n2i4h16-nobias-state-silence",
    "lstm-t130n3i5h12-state-ragged-grad",
    "gru-t260n2i5h14-rev-state-grad",
    "vanilla-t520n3i4h9-ragged-grad",
)


def default_cases(seed: int = 0, max_size: int | None = None) -> list[Case]:
    """The fixed set, small and plain cases first. Another seed gives the same cases other values.

    `max_size` keeps those whose `size`, in multiply-adds, is no greater.
    """
    tokens = itertools.chain(_small(), _plain(), _activations(), _gradients(), _sizes(), _LONG)
    cases = dict.fromkeys(replace(Case.parse(token), seed=seed) for token in tokens)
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
            *("state-zerolen", "bi-l2-state-zerolen", "state-idle"),
            *("l2-state", "l2-rev-ragged", "l2-bi-state-ragged", "l3-bi-state", "l2-drop50"),
            *("state-saturated", "state-huge", "state-nan", "bi-ragged-nan"),
            *("state-ragged-repeat", "short-resized", "bi-state-reweighted"),
            *("bi-state-ragged-strided", "l2-state-chunks", "bi-state-ragged-rows"),
        ):
            yield _token(form, "t5n4i3h6", words)
        if form != "darknet":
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
    for form in _FORMS[:-1]:
        for check in Check:
            if check is not Check.RESTARTS:
                yield _token(form, "t6n3i4h9", "state", check)
        yield _token(form, "t6n3i4h9", "resized")
        yield _token(form, "t5n4i3h6", "state-ragged-nanpad")
        yield _token(form, "t5n4i3h6", "state-ragged-nanpad-grad")
        yield _token(form, "t5n19i9h66", "state-threads")
        yield _token(form, "t300n2i3h8", "state")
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
    for form in _FORMS[:-1]:
        for words in (
            *("grad.dy", "state-grad", "nobias-grad", "rev-state-ragged-grad", "bi-short-grad.dy"),
            *("bi-state-ragged-nanpad-grad", "l2-state-zerolen-grad", "l3-bi-state-ragged-grad"),
            *("state-saturated-grad", "l3-bi-drop30-state-ragged-grad", "l2-drop100-grad"),
            *("l2-drop50-grad.eval", "l2-bi-state-ragged-grad.twice", "l2-state-ragged-grad.live"),
            "bi-state-ragged-grad.strided",
        ):
            yield _token(form, "t5n4i3h6", words)
        yield from (_token(form, shape, "state-grad") for shape in ("t0n2i3h4", "t3n0i3h4"))
        yield _token(form, "t1n1i5h6", "state-grad")
        yield _token(form, "t6n21i20h70", "bi-state-ragged-grad.threads")
        # Many short, narrow rows: at any precision, some stay clear of the kinks.
        yield _token(form, "t2n24i3h2", "bi-state-grad", _OWN_REVERSE_ACTIVATIONS[form])
        for option in _OPTIONS[form]:
            yield _token(form, "t2n24i3h4", option, "state-grad")
            yield _token(form, "t4n5i6h19", option, "l2-bi-state-ragged-grad")
    yield "lstm-t2n24i3h3-act.sigmoid.relu.relu-state-grad"
    yield "lstm-t3n4i3h5-act.tanh.sigmoid.sigmoid-peep-c0-grad"
    yield "vanilla-t6n9i20h70-act.relu-bi-state-ragged-firm-grad"


def _sizes() -> Iterator[str]:
    words = ("state", "bi-state-ragged", "rev-state", "state-ragged", "bi")
    for turn, shape in enumerate(_BORDERS):
        sizes = _SHAPE.format(*shape)
        for offset, form in enumerate(_FORMS):
            yield _token(form, sizes, words[(turn + offset) % 5])
            if form != "darknet" and (offset < 2 or (turn + offset) % 2):
                yield _token(form, sizes, words[(turn + offset + 1) % 5], "grad")
    for token in _WIDE:
        yield from (token, f"{token}-grad")


def random_cases(seed: int) -> Iterator[Case]:
    """An endless, repeatable stream of cases with random sizes and options."""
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
        cell, check = pick([*CELLS, "lstm", "gru"]), pick([*Check, *[Check.GRADIENTS] * 8], 0.6)
        direction, hidden, lstm = pick(DIRECTIONS), size(600), cell == "lstm"
        names = DIFFERENTIABLE if check.trains else NAMED_ACTIVATIONS
        first, second = (tuple(pick(names) for _ in CELLS[cell]().activations) for _ in range(2))
        activations = pick([(), first], 0.4)
        values = [each for each in Values if each not in (Values.NAN, Values.INFINITE)]
        try:
            case = Case(
                cell,
                size(6 if activations else 300),
                size(80),
                size(300),
                hidden,
                layers=pick([1, 2, 3, 4], 0.4),
                direction=direction,
                bias=pick([True, False], 0.3),
                peepholes=lstm and pick([False, True], 0.5),
                projection=pick([0, size(hidden)], 0.5) if lstm else 0,
                clip=cell != "darknet" and pick([False, True], 0.3),
                coupled=lstm and pick([False, True], 0.3),
                reset_after=cell != "gru" or pick([True, False]),
                shortcut=cell == "darknet" and pick([False, True]),
                activations=activations,
                reverse_activations=second if activations and direction == "bidirectional" else (),
                dropout_percent=pick([0, 25], 0.3),
                states=pick([*States][: 4 if lstm else 2]),
                lengths=pick(Lengths, 0.8),
                values=pick(values, 0.3),
                check=check,
                seed=int(generator.integers(10**6)),
            )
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
