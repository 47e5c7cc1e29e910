"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.progress
from rich.console import Console
from rich.markup import escape

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 10.0


def track(iterable: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """The items of `iterable`, with progress shown as they are used."""
    if sys.stderr.isatty():
        return _with_bar(iterable, description, total)
    return _with_lines(iterable, description, total)


def _with_bar(iterable: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    # No refresh thread: it would take CPU time from whatever is being timed.
    console = Console(stderr=True)
    yield from rich.progress.track(
        iterable, escape(description), total, auto_refresh=False, console=console
    )


def _with_lines(iterable: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    def show(text: str) -> None:
        print(f"{description}: {text}", file=sys.stderr, flush=True)

    started = shown = time.monotonic()
    done = 0
    show(f"0/{total}")
    for done, item in enumerate(iterable, 1):
        yield item
        if done < total and time.monotonic() - shown >= SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            show(f"{done}/{total}")
    show(f"{done}/{total} in {time.monotonic() - started:.1f} s")
