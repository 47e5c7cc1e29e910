"""What rnnbench's own adapters offer, so that a runtime is timed without them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from rnnops import Implementation
from rnnops.arrays import Array


class RuntimeCall(NamedTuple):
    """Only `run` is on the clock, so the other two may be no code of a contestant's."""

    run: Callable[[], Any]
    results: Callable[[Any], Any]  # in the library's shapes, from what the latest run returned
    load: Callable[[], object] | None = None  # converts new inputs that `run` cannot read in place


class Adapter:
    """A kernel over another runtime. Its calls keep their arrays, whose values change in place."""

    def runtime_call(
        self, x: Array, h0: Array | None, c0: Array | None, lengths: Array | None
    ) -> RuntimeCall:
        raise NotImplementedError

    def runtime_stream(self, x: Array) -> RuntimeCall:
        """Each run starts from the state that the last one left, and the first from zeros."""
        raise NotImplementedError


@dataclass(frozen=True)
class Modes:
    """Those of a runtime that conformance tries, and that are never timed."""

    dropout: bool = False  # the runtime is told of it, and draws masks of its own
    batch_first: bool = False


@dataclass(frozen=True)
class Runtime:
    """An implementation over another runtime, which has modes."""

    modes: Modes = field(default=Modes(), kw_only=True)


def in_modes(implementation: Implementation, batch_first: bool = False) -> Implementation:
    """As conformance runs it. Its kernels' arguments and results stay time-major."""
    if not isinstance(implementation, Runtime):
        return implementation
    return cast(Implementation, replace(implementation, modes=Modes(True, batch_first)))
