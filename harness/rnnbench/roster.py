"""Who takes part in a run: each implementation is found, built and described in a worker."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from rnnbench.exit_codes import ExitCode, worst
from rnnbench.peers import PEERS
from rnnbench.results import Entrant, Role
from rnnbench.results.outcomes import CaseResult, Outcome, exit_code
from rnnbench.workers.approximation import declared_error
from rnnbench.workers.devices import device_for
from rnnbench.workers.process import Session
from rnnbench.workers.worker import Contestant, Worker, WorkerError, WorkerRaised
from rnnops import InputError, UnavailableError
from rnnops.cpu import BINARY
from rnnops.implementation import device_of, why_unavailable
from rnnops.registry import BUILT_IN

DEFAULT = "native"
USUAL_COMPANY = ("reference", "cuda", *PEERS)  # each takes part where it can

BUILD_SECONDS = 600


@dataclass(frozen=True)
class Roster:
    entrants: tuple[Entrant, ...]
    required: tuple[str, ...]  # each of these must be present, and pass something
    extras: tuple[str, ...] = ()  # present only for comparison: neither named, a peer nor a default

    @property
    def present(self) -> list[Entrant]:
        return [each for each in self.entrants if not each.absence]

    @property
    def contestants(self) -> list[Contestant]:
        return [Contestant(each.implementation) for each in self.present]

    @property
    def deciding(self) -> set[str]:
        return {each.implementation for each in self.entrants if each.decides}

    def exit_code(self, results: Sequence[CaseResult]) -> ExitCode:
        """The verdict on the implementations that decide."""
        lacking = any(each.absence for each in self.entrants if each.decides)
        verdict = exit_code(results, self.on_trial(results))
        return worst([verdict, ExitCode.BROKEN if lacking else ExitCode.OK])

    def on_trial(self, results: Sequence[CaseResult]) -> set[str]:
        """Those that decide, but for any that was not named and refused everything."""
        tried = {each.implementation for each in results if each.outcome is not Outcome.UNSUPPORTED}
        return tried & self.deciding | set(self.required)


def make_roster(named: Sequence[str], also: Sequence[str] = ()) -> Roster:
    """Named implementations decide the verdict. Without any, the project's own do.

    Those in `also` may be absent, though one that decides may not fail to build. One that is
    not named and is the same binary as another stays out.
    """
    required = tuple(dict.fromkeys(named))
    specs = list(dict.fromkeys([*required, *also] if named else [DEFAULT, *also, *USUAL_COMPANY]))
    entrants: list[Entrant] = []
    for entrant, available in examine(specs, build=True):
        spec = entrant.implementation
        if spec not in required and (twin := _twin_of(entrant, entrants)):
            entrants.append(replace(entrant, absence=f"it is the same binary as {twin}"))
            continue
        own = entrant.role is Role.OWN and (available or spec == DEFAULT)
        entrants.append(replace(entrant, decides=spec in required if named else own))
    main = {*required, *PEERS, DEFAULT, "cuda"}
    extras = (each.implementation for each in entrants if not each.absence)
    return Roster(tuple(entrants), required, tuple(name for name in extras if name not in main))


def _twin_of(entrant: Entrant, earlier: Sequence[Entrant]) -> str | None:
    key = entrant.details.get(BINARY)
    twins = (each.implementation for each in earlier if key and each.details.get(BINARY) == key)
    return next(twins, None)


def examine(specs: Sequence[str], *, build: bool) -> list[tuple[Entrant, bool]]:
    """Each implementation, and whether this machine has what it needs."""
    with ThreadPoolExecutor(len(specs)) as pool, ExitStack() as stack:
        workers = [stack.enter_context(Worker(Contestant(spec))) for spec in specs]
        return list(pool.map(lambda worker: examine_in(worker, build), workers))


def role_of(spec: str) -> Role:
    return Role.OWN if spec in BUILT_IN else Role.PEER if spec in PEERS else Role.GUEST


def describe(session: Session, build: bool) -> dict[str, Any]:
    """Runs in the worker."""
    implementation = session.implementation
    facts: dict[str, Any] = {"device": device_of(implementation)}
    facts["activation_error"] = declared_error(implementation)
    if reason := why_unavailable(implementation):
        return facts | {"absence": reason}
    # On a GPU, `build` is the compile check for any device. Calls compile what they need.
    if build and facts["device"] == "cpu" and hasattr(implementation, "build"):
        facts["built"] = str(implementation.build())
    details = getattr(implementation, "details", dict)() | device_for(implementation).details()
    return facts | {"details": {str(key): str(value) for key, value in details.items()}}


def examine_in(worker: Worker, build: bool) -> tuple[Entrant, bool]:
    spec = worker.contestant.impl
    entrant = Entrant(spec, role_of(spec), device="cpu")
    try:
        facts = worker.call(f"{__name__}:describe", build, timeout=BUILD_SECONDS)
    except WorkerRaised as error:
        if error.is_a(InputError):
            raise InputError(error.message) from error
        return replace(entrant, absence=error.explanation), not error.is_a(UnavailableError)
    except WorkerError as error:
        return replace(entrant, absence=str(error)), True
    return replace(entrant, **facts), "absence" not in facts
