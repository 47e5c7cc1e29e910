"""What a peer's kernel offers so that its runtime is timed without rnnbench's adapter."""

from collections.abc import Callable
from typing import Any, NamedTuple

from rnnops.implementation import KernelOutputs


class BareStream(NamedTuple):
    """What `kernel.bare_stream(chunk)` returns. The stream starts from a state of zeros."""

    step: Callable[[], Any]  # takes in the chunk once more, from the state that it last left
    outputs: Callable[[Any], KernelOutputs]  # from what the latest step returned; not timed
