"""Reading, writing and merging results files."""

import json
from collections.abc import Callable, Iterable, Sequence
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

# The fields that may quote a compiler, a runtime or an exception.
_FREE_TEXT = ("message", "absence", "built", "details", "omissions")


def save(path: Path, runs: Sequence[Run]) -> None:
    section = {
        "format": FORMAT_VERSION,
        "exit_code": int(worst(run.exit_code for run in runs)),
        "runs": _anonymous(codec.encode(list(runs)), anonymiser()),
    }
    document = pytest_benchmark_sections(runs) | {"rnnbench": section}
    write_atomically(path, json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n")


def load(path: Path) -> tuple[Run, ...]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes")
        return _decode(path, json.loads(path.read_bytes()))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged, or is no results file: {error}") from error


def merge(runs: Iterable[Run]) -> tuple[Run, ...]:
    """Each run once, the oldest first."""
    return tuple(sorted({run.id: run for run in runs}.values(), key=lambda run: run.started))


def _decode(path: Path, document: Any) -> tuple[Run, ...]:
    section = document.get("rnnbench") if isinstance(document, dict) else None
    if not isinstance(section, dict):
        raise InputError(f"{path} has no rnnbench section; expected what `rnnbench run` writes")
    version = codec.decode(int, section.get("format"), "format")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {version}, from a later rnnbench; "
            f"this one reads formats up to {FORMAT_VERSION}"
        )
    runs: tuple[Run, ...] = codec.decode(tuple[Run, ...], section.get("runs"), "runs")
    if not runs:
        raise ValueError("it holds no run")
    return runs


def _anonymous(plain: Any, anonymise: Callable[[str], str], free_text: bool = False) -> Any:
    if isinstance(plain, list):
        return [_anonymous(item, anonymise, free_text) for item in plain]
    if isinstance(plain, dict):
        return {
            key: _anonymous(item, anonymise, free_text or key in _FREE_TEXT)
            for key, item in plain.items()
        }
    return anonymise(plain) if free_text else plain
