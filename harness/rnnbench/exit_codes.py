"""What the command line's exit status means."""

from collections.abc import Iterable
from enum import IntEnum


class ExitCode(IntEnum):
    OK = 0
    WRONG = 1  # wrong results, or an error raised on a case that was claimed
    USAGE = 2  # bad usage or a bad input file
    SLOWER = 3
    BROKEN = 4  # a failed build, a crash or hang, a missing implementation, nothing judged
    UNDECIDED = 5


_PRECEDENCE = (ExitCode.USAGE, ExitCode.WRONG, ExitCode.BROKEN, ExitCode.SLOWER, ExitCode.UNDECIDED)


def worst(codes: Iterable[ExitCode]) -> ExitCode:
    """The code that a run with all of these outcomes exits with."""
    present = set(codes)
    return next((code for code in _PRECEDENCE if code in present), ExitCode.OK)
