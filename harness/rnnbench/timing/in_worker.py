"""The functions that the scheduler runs in a contestant's process."""

import gc
import math
from time import perf_counter

from rnnbench.timing.calls import (
    StreamingCall,
    TimedCall,
    in_miniature,
    settle_allocator,
    timed_call,
)
from rnnbench.timing.problem import Problem
from rnnbench.wire import Plain
from rnnbench.worker_process import Session

WARM_UP_SECONDS = 0.005  # to refill the caches and wake the threads after another's turn
SAMPLE_SECONDS = 0.005
LONG_CALL_SECONDS = 0.05  # a cold start is lost in such a call, so it gets no warm-up


def answer(session: Session, plain: Plain, threads: int) -> Plain:
    return timed_call(session.implementation, Problem.decode(plain), threads).answer()


def prepare(session: Session, plain: Plain, threads: int) -> None:
    session.state.clear()
    settle_allocator()
    call = timed_call(session.implementation, Problem.decode(plain), threads)
    call.seconds(0)  # a peer builds its graph now, and not during its first turn
    session.state.update(call=call, seconds=0.0)


def take_turn(session: Session) -> tuple[float, list[float]]:
    """One sample of the prepared call, in seconds per call; for a stream, single steps too."""
    call, seconds = session.state["call"], session.state["seconds"]
    gc.disable()
    try:
        if seconds < LONG_CALL_SECONDS:
            seconds = _warm_up(call)
        calls = math.ceil(SAMPLE_SECONDS / seconds)
        seconds = session.state["seconds"] = call.seconds(calls) / calls
        steps = call.each_seconds(calls) if isinstance(call, StreamingCall) else []
    finally:
        gc.enable()
    return float(seconds), steps


def peak_bytes(session: Session, plain: Plain, threads: int) -> int:
    """Of two steps, after a tiny one that loads the code. Workspace that is kept counts."""
    problem = Problem.decode(plain)
    timed_call(session.implementation, in_miniature(problem), threads).seconds(1)
    call = timed_call(session.implementation, problem, threads)
    return call.device.peak_bytes(lambda: call.seconds(2))


def _warm_up(call: TimedCall) -> float:
    """Returns the least time that a call took."""
    start = perf_counter()
    least = call.seconds(1)
    # Weights that fill the last cache take about three passes to settle in it.
    until = start + max(WARM_UP_SECONDS, 3 * min(least, WARM_UP_SECONDS))
    while perf_counter() < until:
        least = min(least, call.seconds(1))
    return least
