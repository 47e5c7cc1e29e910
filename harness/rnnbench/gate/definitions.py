"""A user's cell is the oracle of its own cases, and each side has its own definition of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import rnnops.cells
from rnnbench.conformance import CaseResult, default_cases, run_suite
from rnnbench.gate.correctness import Suite, cases_with
from rnnbench.gate.presence import lacks_object
from rnnbench.gate.sides import Side
from rnnbench.problems.cells import NamedCell, named_cells
from rnnbench.roster import BUILD_SECONDS
from rnnbench.workers.process import Session
from rnnbench.workers.worker import Contestant, Worker, WorkerError
from rnnops import BuildError

_SUITE_SECONDS = 6 * 3600  # each of its cases has a timeout of its own


@dataclass(frozen=True)
class Differences:
    """The cells, as given to `--cell`, that base defines otherwise than head, or not at all."""

    changed: tuple[str, ...] = ()
    new: tuple[str, ...] = ()

    def __contains__(self, spec: str) -> bool:
        return spec in self.changed or spec in self.new


def require_in_head(cells: Sequence[NamedCell], head: Side) -> None:
    """The cells that judge here must be the ones that head's copy has."""
    found = _definitions_in(head, cells)
    for each in cells:
        if found.get(each.spec) != _definition(each):
            raise BuildError(
                f"head's copy does not have {each.spec} as it was imported here. Its files must be "
                "kept by git, in the working directory or in src/"
            )


def differences(cells: Sequence[NamedCell], base: Side) -> Differences:
    """By their traits and traced equations, wherever those are written. Comments do not count."""
    found = _definitions_in(base, cells)
    differing = [each.spec for each in cells if found.get(each.spec) != _definition(each)]
    return Differences(
        changed=tuple(spec for spec in differing if spec in found),
        new=tuple(spec for spec in differing if spec not in found),
    )


def suite_as_base_defines(specs: Sequence[str], impl: str, base: Side, **options: Any) -> Suite:
    """These cells' cases, drawn and judged in a process of base's. `options` are `run_suite`'s."""

    def run(side: Side, tokens: Sequence[str] | None) -> list[CaseResult]:
        arguments = (specs, side.contestant(impl), tokens, options)
        return list(_ask(base, "judge_in_worker", *arguments, timeout=_SUITE_SECONDS))

    return run


def define_in_worker(session: Session, specs: Sequence[str]) -> dict[str, str]:
    if not hasattr(rnnops.cells, "SHIPPED"):  # a base from before cells could be declared
        return {}
    present = (spec for spec in specs if not lacks_object(*spec.split(":")))
    return {spec: _definition(*named_cells([spec])) for spec in present}


def judge_in_worker(
    session: Session,
    specs: Sequence[str],
    contestant: Contestant,
    tokens: Sequence[str] | None,
    options: dict[str, Any],
) -> list[CaseResult]:
    cases = default_cases(options["seed"], cells=specs)
    chosen = cases_with(tokens, cases)
    return run_suite([contestant], cases=chosen, follow=True, diagnose=False, **options)


def _definition(named: NamedCell) -> str:
    cell = named.cell
    traits = (named.word, cell.gates, cell.recurrent, cell.states, cell.vectors)
    return f"{traits}\n{rnnops.cells.header(cell)}"


def _definitions_in(side: Side, cells: Sequence[NamedCell]) -> dict[str, str]:
    specs = [each.spec for each in cells]
    return dict(_ask(side, "define_in_worker", specs, timeout=BUILD_SECONDS)) if specs else {}


def _ask(side: Side, function: str, *arguments: Any, timeout: float) -> Any:
    try:
        with Worker(side.contestant("reference")) as worker:
            return worker.call(f"{__name__}:{function}", *arguments, timeout=timeout)
    except WorkerError as error:
        raise BuildError(f"{side.name}'s cell cannot be used: {error}") from None
