"""Ctrl-C, a cancelled CI job and a closed terminal all end a command with what it has found."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def always_concluded(conclude: Callable[[bool], None]) -> Iterator[None]:
    """Call `conclude(partial)` after the block, however that ends. No signal cuts the call short.

    Signals come in twos: from `timeout`, from a shell that hangs up, and from a CI runner.
    """
    ending = False

    def end(number: int, _: object) -> None:
        nonlocal ending
        if not ending:
            ending = True
            raise SystemExit(128 + number)

    heeded = (each for each in _SIGNALS if signal.getsignal(each) is not signal.SIG_IGN)  # nohup
    usual = {number: signal.signal(number, end) for number in heeded}
    partial = True
    try:
        yield
        partial = False
    finally:
        ending = True
        try:
            conclude(partial)
        finally:
            for number, handler in usual.items():
                signal.signal(number, handler)
