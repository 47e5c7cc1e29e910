"""A whole benchmark, from the chosen workloads and implementations to the record of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from rnnbench.peers.availability import why_missing
from rnnbench.results import Run, WorkloadRecord, start_run
from rnnbench.roster import Roster
from rnnbench.timing.plan import Effort, Heat, lanes_for
from rnnbench.timing.scheduler import measure
from rnnbench.timing.workloads import USUAL_SUITES, Workload, choose
from rnnops import Precision, UnavailableError


@dataclass(frozen=True)
class Programme:
    workloads: Sequence[Workload]
    omissions: dict[str, str] = field(default_factory=dict)


def programme(
    suites: Sequence[str],
    shapes: Sequence[str],
    models: Sequence[Workload],
    *,
    usual: bool,
    seed: int = 0,
) -> Programme:
    """What was named; with `usual`, also every suite that this environment can run."""
    no_torch = why_missing("torch", "torch")
    reason = f"Training is timed through PyTorch, and {no_torch}"
    workloads = choose(USUAL_SUITES if usual else suites, shapes, models, seed)
    if not no_torch or not any(each.training for each in workloads):
        return Programme(workloads)
    if not usual:
        raise UnavailableError(reason)
    return Programme([each for each in workloads if not each.training], {"training": reason})


def benchmark(
    command: str,
    roster: Roster,
    programme: Programme,
    precisions: Sequence[Precision],
    effort: Effort,
) -> Run:
    run = start_run(command, **vars(effort))
    heats = [Heat(each, precision) for precision in precisions for each in programme.workloads]
    measurements = measure(lanes_for(roster.present, effort.threads), heats, effort)
    return replace(
        run,
        exit_code=roster.exit_code(measurements),
        entrants=roster.entrants,
        workloads=tuple(
            WorkloadRecord(each.token, each.suite, each.about, each.training)
            for each in programme.workloads
        ),
        measurements=tuple(measurements),
        omissions=programme.omissions,
    )
