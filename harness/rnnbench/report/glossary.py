"""Names and tokens in words. The meanings themselves are in glossary.toml."""

import tomllib
from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

from rnnbench.problems.model_tokens import is_of_model, recipe_in
from rnnbench.results import Entrant, Role, WorkloadRecord
from rnnbench.wording import listed, plural

_WORDS = tomllib.loads(files(__package__).joinpath("glossary.toml").read_text(encoding="utf-8"))

TERMS: dict[str, str] = _WORDS["terms"]
PRECISIONS: dict[str, str] = _WORDS["precisions"]
OUTCOMES: dict[str, str] = _WORDS["outcomes"]
FEATURE_GROUPS: dict[str, dict[str, str]] = _WORDS["features"]
FEATURES = {name: meaning for own in FEATURE_GROUPS.values() for name, meaning in own.items()}
CELL_GROUP = next(iter(FEATURE_GROUPS))

_IN_TRAINING, _AT_BASE = " training", "@base"
_SAID_BY_SIZES = {"long", "large", "stacked", "no-steps", "empty-batch"}
# As a workload has them.
_FEATURES_IN_SHORT = {
    "gradients": "training",
    "chunks": "as a stream",
    "lengths": "rows of unequal length",
}


class Entry(NamedTuple):
    title: str
    meaning: str


def implementations(entrants: Iterable[Entrant]) -> dict[str, Entry]:
    """Beside a reader's own kernel, "our" could mean either."""
    by_name = {each.implementation: each for each in entrants}
    known = _WORDS["implementations"]
    our = "our" if all(name.removesuffix(_AT_BASE) in known for name in by_name) else "rnnbench's"
    return {
        name: Entry(known[name][0].format(our=our), known[name][1])
        if name in known
        else Entry(name, _meaning_of_guest(each))
        for name, each in by_name.items()
    }


def _meaning_of_guest(entrant: Entrant) -> str:
    if entrant.implementation.endswith(_AT_BASE):
        return "The same implementation, at the commit that the gate compared it with."
    if entrant.is_build:
        return "The CPU kernel, built with this repository's own compiler or flags."
    if entrant.role is Role.GUEST:
        return "An implementation from outside rnnbench, under the name that it was given by."
    return "An implementation that this release of rnnbench has no description of."


def suite(name: str) -> Entry:
    if name in _WORDS["suites"]:
        return Entry(*_WORDS["suites"][name])
    if name.endswith(_IN_TRAINING):
        title, meaning = suite(name.removesuffix(_IN_TRAINING))
        step = f"One training step: the forward pass and every gradient. In inference: {meaning}"
        return Entry(f"{title} in training", step)
    return Entry(f"The {name} cell", "The usual workloads of a cell that was given with --cell.")


def feature(name: str, group: str) -> str:
    if name in FEATURES:
        return FEATURES[name]
    if group == CELL_GROUP:
        return "A cell that was given with --cell."
    return "A feature that this release of rnnbench has no description of."


def case(token: str) -> str:
    """Empty if the token cannot be read."""
    return _in_words(token, {})


def workload(record: WorkloadRecord) -> str:
    if not is_of_model(record.token):
        words = _in_words(record.token, _FEATURES_IN_SHORT)
        return "; ".join(filter(None, (words, record.about and f"as in: {record.about}")))
    sizes = f"; {_extent(record.steps, record.batch)}" * bool(record.steps)
    return f"this layer alone: {record.about}{sizes}"


def _in_words(token: str, short_names: dict[str, str]) -> str:
    if not (recipe := recipe_in(token)):
        return ""
    sizes = [plural(recipe.inputs, "input")] * bool(recipe.inputs) + [plural(recipe.hidden, "unit")]
    sizes += [plural(recipe.layers, "layer")] * (recipe.layers > 1)
    features = [short_names.get(e, e) for e in recipe.features[1:] if e not in _SAID_BY_SIZES]
    parts = f"{recipe.cell} with {listed(sizes)}", _extent(recipe.steps, recipe.batch)
    return "; ".join(filter(None, (*parts, ", ".join(features))))


def _extent(steps: int, rows: int) -> str:
    return f"{plural(steps, 'step')} of {plural(rows, 'row')}"


def rows_of(workloads: Iterable[WorkloadRecord]) -> str:
    """As in "1 or 2 rows". Empty if the batch of one is unknown."""
    # Releases before 0.2.0 recorded the sizes only in the token.
    sizes = {each.batch or getattr(recipe_in(each.token), "batch", 0) for each in workloads}
    if not all(sizes) or not sizes:
        return ""
    start = f"{min(sizes)} {'or' if len(sizes) == 2 else 'to'} " * (len(sizes) > 1)
    return start + plural(max(sizes), "row")
