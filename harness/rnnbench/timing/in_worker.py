"""The functions that the scheduler runs in a contestant's process."""

from dataclasses import replace

from rnnbench.timing.calls import in_miniature, settle_allocator, timed_call
from rnnbench.timing.ceiling import Ceiling
from rnnbench.timing.clock import Clock, Turn
from rnnbench.timing.evidence import Places
from rnnbench.workers.approximation import declared_error
from rnnbench.workers.process import Session
from rnnbench.workers.wire import Plain, decode_problem
from rnnops.implementation import device_of


def answer(session: Session, plain: Plain, threads: int) -> Plain:
    call = timed_call(session.implementation, decode_problem(plain), threads)
    return call.answer() | {"activation_error": declared_error(session.implementation)}


def prepare(session: Session, plain: Plain, threads: int, places: Places) -> None:
    session.state.pop("clock", None)
    settle_allocator()
    call = timed_call(session.implementation, decode_problem(plain), threads)
    session.state["clock"] = Clock(call, places)
    if device_of(session.implementation) == "cpu":
        session.state.setdefault("ceiling", Ceiling(threads))


def take_turn(session: Session) -> Turn:
    clock: Clock = session.state["clock"]
    ceiling: Ceiling | None = session.state.get("ceiling")
    if ceiling is None:
        return clock.take_turn()
    return replace(ceiling.within(clock.take_turn), confined=ceiling.has_confined)


def peak_bytes(session: Session, plain: Plain, threads: int) -> int:
    """Of two steps, after a tiny one that loads the code. Workspace that is kept counts."""
    problem = decode_problem(plain)
    timed_call(session.implementation, in_miniature(problem), threads).run()
    call = timed_call(session.implementation, problem, threads)

    def two_steps() -> None:
        call.run()
        call.run()

    return call.device.peak_bytes(two_steps)
