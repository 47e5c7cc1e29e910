"""Reading, writing and merging results files."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import is_dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from rnnbench.exit_codes import worst
from rnnbench.files import write_atomically
from rnnbench.results import codec
from rnnbench.results.pytest_format import pytest_benchmark_sections
from rnnbench.results.records import Run
from rnnbench.results.surroundings import anonymiser
from rnnops import InputError

FORMAT_VERSION = 1
MAX_BYTES = 500_000_000

# The fields that may quote a compiler, a runtime, an exception or a commit.
_FREE_TEXT = ("message", "absence", "built", "details", "omissions", "subject")


class ForeignFileError(InputError):
    """Sound JSON, but some other program's."""


def anonymous(runs: Sequence[Run]) -> tuple[Run, ...]:
    """The runs as a file holds them, which is without this machine's names."""
    return tuple(_anonymous(tuple(runs), anonymiser()))


def save(path: Path, runs: Sequence[Run], copies: bool = False) -> None:
    """`copies` says that each run came from another file, so that this one is safe to replace."""
    runs = anonymous(runs)
    section = {
        "format": FORMAT_VERSION,
        "exit_code": int(worst(run.exit_code for run in runs)),
        "runs": codec.encode(list(runs)),
    } | ({"copies": True} if copies else {})
    document = pytest_benchmark_sections(runs) | {"rnnbench": section}
    write_atomically(path, json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n")


def load(path: Path) -> tuple[Run, ...]:
    with _naming(path):
        runs: tuple[Run, ...] = codec.decode(tuple[Run, ...], read_plain(path), "runs")
        if not runs:
            raise ValueError("it holds no run")
        for run in runs:
            _check_figures(run)
    return runs


def read_plain(path: Path) -> Any:
    """The runs as JSON values, of which only the format's version is checked."""
    return _section(path).get("runs")


def holds_copies(path: Path) -> bool:
    return _section(path).get("copies") is True


def _section(path: Path) -> dict[str, Any]:
    with _naming(path):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        document = json.loads(path.read_bytes(), parse_float=_finite, parse_constant=_finite)
        section = document.get("rnnbench") if isinstance(document, dict) else None
        if not isinstance(section, dict):
            raise ForeignFileError(
                f"{path} has no rnnbench section; expected what `rnnbench run` writes"
            )
        if type(version := section.get("format")) is not int:
            raise ValueError("format: expected a whole number")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, from a later rnnbench; "
            f"this one reads formats up to {FORMAT_VERSION}"
        )
    return section


def merge(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Each run once, the oldest first. A finished run replaces what it saved on the way."""
    fullest = {run.id: run for run in sorted(runs, key=progress)}
    return tuple(sorted(fullest.values(), key=lambda run: run.started))


def progress(run: Run) -> tuple[bool, int]:
    """Orders the copies of one run that were saved at different moments."""
    return not run.partial, len(run.conformance) + len(run.measurements)


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"it holds the number {text:.40}")
    return number


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no results file: {error}") from error


def _check_figures(run: Run) -> None:
    """What a report puts in order, or on a logarithmic axis."""
    for time in (run.started, *([run.commit.time] if run.commit else [])):
        datetime.fromisoformat(time)
    for each in run.measurements:
        steps = each.percentiles
        figures = (each.margin, each.error, each.limit_seconds)
        if min(one or 0 for one in figures) < 0 or (steps and not 0 < steps.median <= steps.p99):
            raise ValueError(f"a measurement of {each.token!r} has a figure out of range")
    for workload in run.workloads:
        if min(workload.operations, workload.hidden) < 0:
            raise ValueError(f"{workload.token!r} has a negative size")


def _anonymous(value: Any, anonymise: Callable[[str], str]) -> Any:
    """The same records, with their free text changed."""
    if type(value) in codec.SCALARS:
        return value
    if isinstance(value, tuple):
        return tuple(_anonymous(item, anonymise) for item in value)
    if not is_dataclass(value) or isinstance(value, type):
        return value
    changes: dict[str, Any] = {}
    for name, item in vars(value).items():
        if name not in _FREE_TEXT:
            changes[name] = _anonymous(item, anonymise)
        elif isinstance(item, dict):
            changes[name] = {key: anonymise(text) for key, text in item.items()}
        else:
            changes[name] = anonymise(item)
    return value if changes == vars(value) else replace(value, **changes)
