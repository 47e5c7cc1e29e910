"""Which line of a user's kernel an exception came from."""

import sysconfig
import traceback
from pathlib import Path

_OURS = ("rnnops", "rnnbench")
_LIBRARIES = ("<", *(sysconfig.get_path(each) for each in ("stdlib", "purelib", "platlib")))


def line_of_kernel(error: BaseException, implementation: object) -> str:
    """The innermost line, if any, in its own package or in code that is not installed."""
    own = type(implementation).__module__.partition(".")[0]
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    places = traceback.extract_tb(error.__traceback__)
    for frame, place in reversed(list(zip(frames, places, strict=False))):
        names = frame.f_globals  # a worker's own module is called __main__
        package = str(names.get("__package__") or names.get("__name__")).partition(".")[0]
        if package not in _OURS and (package == own or not place.filename.startswith(_LIBRARIES)):
            where = f"at {Path(place.filename).name}:{place.lineno}, in {place.name}"
            return f"{where}: {place.line[:200]}" if place.line else where
    return ""
