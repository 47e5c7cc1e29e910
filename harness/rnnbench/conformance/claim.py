"""The nearest case that an implementation takes, to one that it refuses.

The search starts from an anchor, which is any plain case that is taken. It gives the anchor the
refused case's options one by one, and then its sizes, keeping what is taken. Most questions are
about tiny cases, and none is asked twice.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

from rnnbench.problems.cases import Case
from rnnbench.problems.tokens import DEFAULTS, Check, Lengths, States, Values
from rnnops import InputError

Changes: TypeAlias = dict[str, Any]

_SIZES = ("inputs", "hidden", "projection", "batch", "steps")  # the likelier refused first
_PURPOSE = ("values", "check", "seed")  # what a case is there to test, and so must keep
_OPTIONS = tuple(name for name in DEFAULTS if name not in _PURPOSE)
_MULTIPLES = (1, 2, 4, 8, 16, 32, 64)
_ORDINARY_SIZES = range(2, 8)  # none of these is on a border
_ANCHORS: tuple[Changes, ...] = tuple(
    dict(zip(("steps", "batch", "inputs", "hidden", "states"), each, strict=True))
    for each in (
        (5, 1, 4, 4, States.OMITTED),
        (5, 1, 16, 16, States.OMITTED),
        (1, 1, 32, 32, States.GIVEN),
        (16, 16, 64, 64, States.OMITTED),
        (1, 1, 128, 128, States.OMITTED),
    )
)


class Claim:
    """What one implementation takes in one precision, as far as it has been asked.

    `takes` asks it about a case. `cases` show which cells and options there are. `hints` have
    sizes that it may be built for.
    """

    def __init__(
        self, takes: Callable[[Case], bool], cases: Sequence[Case], hints: Sequence[Case] = ()
    ) -> None:
        self._ask = takes
        self._hints = hints
        self._by_cell: dict[str, list[Case]] = {}
        for case in (each for each in cases if each.given_rnn is None):
            self._by_cell.setdefault(case.cell, []).append(case)
        self._answers: dict[Case, bool] = {}
        self._tested: dict[Case, Case] = {}  # by its gist, each case that has been judged
        self._anchors: dict[str, Case | None] = {}

    def note(self, case: Case, taken: bool) -> None:
        """Of a case that has been run to be judged."""
        self._answers[case] = taken
        if taken and case.given_rnn is None:
            self._tested.setdefault(_gist(case), case)

    def follow(self, case: Case, attempt: Callable[[Case], bool]) -> None:
        """Attempt cases ever further from this one, until one is taken or its like has been."""
        for candidate in self._candidates(case) if case.given_rnn is None else ():
            if _gist(candidate) in self._tested:
                return
            if self._answers.get(candidate, True):
                self.note(candidate, taken := attempt(candidate))
                if taken:
                    return

    def _takes(self, case: Case | None) -> bool:
        if case is not None and case not in self._answers:
            self._answers[case] = self._ask(case)
        return case is not None and self._answers[case]

    def _candidates(self, case: Case) -> Iterator[Case]:
        if not (anchor := self._anchor_for(case)):
            return
        checks = (case.check, *[Check.AFTER_LONGER] * (case.check is Check.AFTER_LARGER))
        for shape in self._shapes(case, anchor):
            yield from filter(None, (_with_purpose(anchor, shape, case, each) for each in checks))

    def _anchor_for(self, case: Case) -> Case | None:
        """Of its own cell, or else of another. Declared cells' cases only repeat the others'."""
        others = () if case.shape.cell.traits.declared else self._by_cell
        check = Check.GRADIENTS if case.check.trains else Check.FORWARD
        for cell in dict.fromkeys((case.cell, *others)):
            if cell not in self._anchors:
                self._anchors[cell] = next(filter(self._takes, self._starts(cell)), None)
            if (found := self._anchors[cell]) and self._takes(own := _changed(found, check=check)):
                return own
        return None

    def _starts(self, cell: str) -> Iterator[Case | None]:
        """Plain cases of this cell, one of which the implementation is likely to take."""
        if not (cases := self._by_cell.get(cell)):
            return
        plain = {name: DEFAULTS[name] for name in _PURPOSE}
        bare = {name: DEFAULTS[name] for name in _OPTIONS}
        yield from (_changed(cases[0], **plain | bare | sizes) for sizes in _ANCHORS)
        origin = {"requested": cases[0].requested, "own_cell": cases[0].own_cell}
        known = chain(self._hints, list(self._tested.values()))
        for case in (each for each in known if each.cell == cell and each.steps * each.batch):
            for options in (bare, {}):
                yield _changed(case, **plain | options | origin)
        forms = dict.fromkeys(tuple(_form(case).items()) for case in cases)
        for form in sorted((each for each in forms if 0 < len(each) <= 2), key=len):
            for sizes in _ANCHORS[1:2] if len(form) > 1 else _ANCHORS:
                own = sizes | {"inputs": 0} if "projected" in dict(form) else sizes
                yield _changed(cases[0], **plain | bare | own | dict(form))

    def _shapes(self, case: Case, anchor: Case) -> Iterator[Changes]:
        """Options and sizes for the anchor: first the case's own sizes, then ever fewer of them."""
        small = self._with_options(case, anchor)
        shape = {name: getattr(small, name) for name in _OPTIONS}
        shape |= {name: getattr(case, name) for name in ("steps", "batch", "hidden")}
        shape["inputs"] = 0 if small.projected else case.inputs or small.inputs
        shape["projection"] = small.projection and (case.projection or small.projection)
        shape["heads"] = max(small.heads, case.heads) if small.heads > 1 else 1
        yield dict(shape)
        for name in _SIZES:
            if shape[name]:
                shape |= self._nearest_size(anchor, name, shape)
                yield dict(shape)
        if not case.steps * case.batch or self._takes(_changed(anchor, **shape)):
            return  # what is refused is the case's very purpose
        fitting = small  # each size is taken alone, but not all of them together
        for name in _SIZES:
            if self._takes(larger := _changed(fitting, **{name: shape[name]})):
                fitting = larger or fitting
        yield {name: getattr(fitting, name) for name in shape}

    def _with_options(self, case: Case, anchor: Case) -> Case:
        """The anchor with as many of the case's options as are taken."""
        for name in _OPTIONS:
            if getattr(case, name) != getattr(anchor, name):
                tries = (_changed(anchor, **each) for each in _ways_to_set(name, case, anchor))
                anchor = next(filter(self._takes, tries), None) or anchor
        return anchor

    def _nearest_size(self, anchor: Case, name: str, shape: Changes) -> Changes:
        own, step = getattr(anchor, name), shape["heads"] if name == "hidden" else 1
        size = self._nearest(anchor, (name,), shape[name], step)
        if name == "hidden" and size in (None, own) and shape["inputs"] == anchor.inputs == own:
            square = self._nearest(anchor, ("inputs", "hidden"), shape[name], step)
            if square not in (None, own):  # some kernels take only as many inputs as units
                return {"inputs": square, "hidden": square}
        return {name: size or own}

    def _nearest(self, anchor: Case, names: Sequence[str], size: int, step: int) -> int | None:
        """The next multiple of something that is taken, or else the largest size below."""

        def takes(each: int) -> bool:
            return self._takes(_changed(anchor, **dict.fromkeys(names, each)))

        above = (-(-size // (each * step)) * each * step for each in _MULTIPLES)
        below = (step << power for power in reversed(range((size // step).bit_length())))
        if (low := next(filter(takes, chain(above, below)), None)) is None or low >= size:
            return low
        high = 2 * low
        while high - low > step:  # its limit is a border too
            middle = (low + high) // (2 * step) * step
            low, high = (middle, high) if middle < size and takes(middle) else (low, middle)
        return low


def _ways_to_set(name: str, case: Case, anchor: Case) -> Iterable[Changes]:
    """The case's option in a form that suits the anchor's sizes, and then milder ones."""
    value = getattr(case, name)
    values = [value]
    if name == "projected":
        return [{name: value, "inputs": 0 if value else anchor.hidden}]
    if name == "projection" and value:
        values = [max(anchor.hidden // 2, 1), anchor.hidden]
    elif name == "heads" and value > 1:
        values = [2]
    elif name == "layers" and value > 2:
        values.append(2)
    elif name == "lengths" and value:
        values += [Lengths.RAGGED, Lengths.FULL]
    elif value == "bidirectional":
        values.append("reverse")
    return [{name: each} for each in values]


def _with_purpose(anchor: Case, shape: Changes, case: Case, check: Check) -> Case | None:
    """Words that would have no effect are left out, or the feature would count as tested."""
    changes = shape | {"values": case.values, "check": check, "seed": case.seed}
    if case.values is Values.NAN_PADDING and shape["lengths"] in (Lengths.OMITTED, Lengths.FULL):
        changes["values"] = Values.USUAL
    if check is Check.ROWS and shape["batch"] == 1 < case.batch:
        changes["check"] = Check.FORWARD
    if shape["layers"] == 1 < case.layers:
        changes["dropout_percent"] = 0
    return _changed(anchor, **changes, requested=case.requested)


def _form(case: Case) -> Changes:
    """The options that an implementation might insist on."""
    options = case.options().items()
    return {name: value for name, value in options if name in _OPTIONS and name != "states"}


def _gist(case: Case) -> Case:
    """The same for cases that differ only in sizes of no special interest."""
    names = ("steps", "batch", "inputs", *["hidden"] * (case.heads == 1))
    ordinary = {name: 6 for name in names if getattr(case, name) in _ORDINARY_SIZES}
    return _changed(case, **ordinary) or case


def _changed(case: Case, **changes: Any) -> Case | None:
    """None if that makes no sense."""
    with suppress(InputError):
        return replace(case, **changes)
    return None
