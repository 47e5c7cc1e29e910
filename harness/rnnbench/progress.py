"""Progress on standard error: a bar on a terminal, and a few plain lines in a log."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import rich.progress
from rich.console import Console
from rich.markup import escape

from rnnbench.files import warn

Item = TypeVar("Item")

SECONDS_BETWEEN_LINES = 10.0


def track(iterable: Iterable[Item], description: str, total: int) -> Iterator[Item]:
    """The items of `iterable`, with progress shown as they are used."""
    # Other threads' bars would overwrite each other, and leave the cursor hidden after Ctrl-C.
    if sys.stderr.isatty() and threading.current_thread() is threading.main_thread():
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
        warn(f"{description}: {text}")

    started = shown = time.monotonic()
    done = 0
    show(f"0/{total}")
    for done, item in enumerate(iterable, 1):
        yield item
        if done < total and time.monotonic() - shown >= SECONDS_BETWEEN_LINES:
            shown = time.monotonic()
            show(f"{done}/{total}")
    show(f"{done}/{total} in {time.monotonic() - started:.1f} s")
