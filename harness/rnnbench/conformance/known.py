"""Known-failures files: what an implementation is expected to get wrong, and nothing more."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path

from rnnbench.problems.cases import Case
from rnnbench.problems.catalogue import default_cases
from rnnbench.problems.cells import NamedCell
from rnnbench.problems.tokens import read_token
from rnnbench.results.outcomes import CaseResult, Outcome
from rnnops import InputError
from rnnops.implementation import PRECISIONS

MAX_BYTES = 1_000_000
_EXCUSABLE = (
    Outcome.WRONG,
    Outcome.RAISED,
    Outcome.CRASHED,
    Outcome.TIMED_OUT,
    Outcome.CONVENTION,
)
_OUTCOMES = {outcome.replace(" ", "-"): outcome for outcome in _EXCUSABLE}


@dataclass(frozen=True)
class KnownFailure:
    """One line: outcomes, then a token or features that a case must all have, then a reason."""

    text: str
    outcomes: frozenset[Outcome]
    precision: str
    words: frozenset[str]
    cells: tuple[NamedCell, ...] = ()  # those given with --cell

    def covers(self, precision: str, token: str, features: Iterable[str]) -> bool:
        return precision == self.precision and self.words <= {token, *features}

    @property
    def tokens(self) -> set[str]:
        """The cases, of any seed, that must all have run before the entry can be called stale."""
        named = [(word, read_token(word).features) for word in self.words - _features(self.cells)]
        cases = named or _catalogue(self.cells)
        return {_unseeded(case[0]) for case in cases if self.covers(self.precision, *case)}


def _unseeded(token: str) -> str:
    return re.sub(r"-s\d+$", "", token)


@cache
def _catalogue(cells: tuple[NamedCell, ...]) -> list[tuple[str, tuple[str, ...]]]:
    """One file may serve runs with and without these cells."""
    cases = default_cases() + (default_cases(cells=cells) if cells else [])
    return [(case.token, case.features) for case in cases]


@cache
def _features(cells: tuple[NamedCell, ...]) -> set[str]:
    return {feature for _, features in _catalogue(cells) for feature in features}


def read_known_failures(
    path: Path, implementation: str, cells: Sequence[NamedCell] = ()
) -> list[KnownFailure]:
    """The entries in a file, or in a folder's IMPLEMENTATION.txt if it has one."""
    if path.is_dir():
        path = path / (re.sub(r"[^\w.-]", "_", implementation) + ".txt")
        if not path.exists():
            return []
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise InputError(f"{path} is larger than {MAX_BYTES} bytes")
        text = data.decode("utf-8-sig")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text: {error}") from None
    entries = []
    for number, line in enumerate(text.splitlines(), 1):
        try:
            if line.partition("#")[0].strip():
                entries.append(_parse(line, tuple(cells)))
        except InputError as error:
            raise InputError(f"{path}, line {number}: {error}") from None
    return entries


def _parse(line: str, cells: tuple[NamedCell, ...]) -> KnownFailure:
    """Outcomes and features may be copied as the summary prints them."""
    text = line.partition("#")[0].lower().replace("timed out", "timed-out")
    words = text.replace(",", " ").split() or [text]
    if not (names := list(takewhile(_OUTCOMES.__contains__, words))):
        raise InputError(f"the outcome is {words[0]!r}; expected any of {', '.join(_OUTCOMES)}")
    words = words[len(names) :]
    precision, *others = [word for word in words if word in PRECISIONS] or ["float32"]
    if others:
        raise InputError(f"it names both {precision} and {others[0]}; write a line for each")
    selectors = frozenset(_feature_or_token(word, cells) for word in words if word != precision)
    outcomes = frozenset(_OUTCOMES[name] for name in names)
    entry = KnownFailure(" ".join(line.split()), outcomes, precision, selectors, cells)
    if len(words) == 0 or not (entry.tokens or _may_meet(selectors, cells)):
        raise InputError("it selects no case; expected a token, or features that a case has")
    return entry


def _may_meet(words: frozenset[str], cells: tuple[NamedCell, ...]) -> bool:
    """Whether one cell has each feature. A case that stands in may then have them all."""
    by_cell: dict[str, set[str]] = {}
    for _, features in _catalogue(cells):
        by_cell.setdefault(features[0], set()).update(features)
    return any(words <= features for features in by_cell.values())


def _feature_or_token(word: str, cells: tuple[NamedCell, ...]) -> str:
    if word in _features(cells):
        return word
    if not any(character.isdigit() for character in word):
        known = ", ".join(sorted(_features(cells)))
        raise InputError(f"{word!r} is no feature; expected a token or one of {known}")
    return Case.parse(word, cells).token


def apply_known_failures(
    results: Sequence[CaseResult], entries: Iterable[KnownFailure], whole: bool = True
) -> list[CaseResult]:
    """One implementation's results, with failures excused; if `whole`, stale entries marked."""
    marked, unused = list(results), []
    for entry in entries:
        covered = [
            index
            for index, each in enumerate(results)
            if entry.covers(each.precision, each.token, each.features)
        ]
        failing = [index for index in covered if results[index].outcome in entry.outcomes]
        for index in failing:
            if not marked[index].known:
                marked[index] = replace(marked[index], known=entry.text)
        if whole and not failing and _has_had_its_chance(entry, [results[i] for i in covered]):
            unused.append((entry, covered))
    for entry, covered in unused:
        # On a failure that nothing excuses, the mark would hide that failure.
        free = [index for index in covered if not marked[index].exit_code]
        for index in sorted(free, key=lambda index: bool(marked[index].known))[:1]:
            marked[index] = replace(marked[index], known=entry.text, stale=True)
    return marked


def _has_had_its_chance(entry: KnownFailure, covered: Sequence[CaseResult]) -> bool:
    """Whether all its cases ran. One that was unjudged, perhaps for lack of time, may be wrong."""
    ran = {_unseeded(each.token) for each in covered if each.outcome is not Outcome.UNJUDGED}
    return bool(entry.tokens) and entry.tokens <= ran
