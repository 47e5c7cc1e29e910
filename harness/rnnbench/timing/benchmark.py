"""A whole benchmark, from the chosen workloads and implementations to the record of a run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from rnnbench.exit_codes import ExitCode, worst
from rnnbench.files import warn
from rnnbench.interrupts import always_concluded
from rnnbench.peers.availability import why_missing
from rnnbench.problems.cells import NamedCell
from rnnbench.problems.workloads import (
    USUAL_SUITES,
    Workload,
    choose,
    parse,
    require_suite,
    with_full_twins,
)
from rnnbench.results import Run, start_run
from rnnbench.results.doubts import impossible_times
from rnnbench.results.limits import highest, with_limit
from rnnbench.results.outcomes import CaseResult
from rnnbench.results.records import Limit
from rnnbench.results.standings import PEERS_INSTEAD
from rnnbench.results.statistics import by_process
from rnnbench.roster import Roster
from rnnbench.timing.checking import Table
from rnnbench.timing.plan import Effort, Runner, Task, record_of, runners_for
from rnnbench.timing.probe import measure_limits
from rnnbench.timing.room import why_no_room
from rnnbench.timing.scheduler import stages
from rnnops import BuildError, InputError, Precision, UnavailableError
from rnnops.cpu import AVX2

_LIMITS = "the limits of the machine"
_SECOND_OPINIONS = 3  # more probes for a limit that was beaten: other work may have lowered it


@dataclass(frozen=True)
class Programme:
    workloads: Sequence[Workload]
    omissions: dict[str, str] = field(default_factory=dict)
    compared_on: Sequence[str] = ()  # the suites for extras and later precisions; none for all

    def compares(self, workload: Workload) -> bool:
        own = (each for each in self.workloads if workload.token in (each.token, each.full_twin))
        return not self.compared_on or any({*each.suites} & {*self.compared_on} for each in own)


def programme(
    suites: Sequence[str],
    shapes: Sequence[str],
    models: Sequence[Workload],
    *,
    usual: bool,
    seed: int = 0,
    timeout: float = Effort.timeout,
    compare_on: Sequence[str] = (),
    cells: Sequence[NamedCell] = (),
) -> Programme:
    """What was named; with `usual`, also the usual suites that this environment can run."""
    suites = USUAL_SUITES if usual else suites
    workloads = choose(suites, shapes, models, seed, cells)
    for name in compare_on:
        require_suite(name)
        if name not in suites:
            raise InputError(f"--compare-on is {name!r}, which is not run; add --suite {name}")
    spelled, omissions = [parse(each, cells=cells) for each in shapes], {}
    no_torch = why_missing("torch", "torch")
    if no_torch and any(each.training for each in workloads):
        omissions["training"] = f"Training is timed through PyTorch, and {no_torch}"
        asked = (*models, *(() if usual else (*spelled, *choose(suites, seed=seed))))
        if any(each.training for each in asked):
            raise UnavailableError(omissions["training"])
        workloads = [each for each in workloads if not each.training]
    named = {each.token for each in (*spelled, *models)}  # these are always tried
    for each in workloads:
        if each.token not in named and (reason := why_no_room(each, timeout)):
            omissions[each.token] = reason
    return Programme(
        [each for each in workloads if each.token not in omissions], omissions, compare_on
    )


class Benchmark:
    """A run in the making. `checkpoint` is given what is finished, after each stage."""

    def __init__(
        self,
        command: str,
        roster: Roster,
        programme: Programme,
        effort: Effort,
        checkpoint: Callable[[Run], None],
        machine_name: str = "",
    ) -> None:
        self._run = start_run(command, machine_name, **vars(effort))
        self._roster = roster
        self._programme = replace(programme, workloads=with_full_twins(programme.workloads))
        self._effort = effort
        self._checkpoint = checkpoint
        self._cases: list[CaseResult] = []
        self._table = Table()
        self._limits: tuple[Limit, ...] = ()
        self._omissions = dict(programme.omissions)

    def concluded_by(self, conclude: Callable[[Run], None]) -> AbstractContextManager[None]:
        """Around the work. An earlier run's results stay as they are until this one has some."""

        def if_any(partial: bool) -> None:
            if self._cases or self._table or not partial:
                conclude(self.record(partial))

        return always_concluded(if_any)

    def set_conformance(self, cases: Iterable[CaseResult]) -> None:
        self._cases = list(cases)
        if self._cases:
            self._save()

    def time(self, precisions: Sequence[Precision], thread_counts: Sequence[int] = ()) -> None:
        """`thread_counts` are those below the ceiling that every implementation is timed at too."""
        programme, extras = self._programme, self._roster.extras
        runners = runners_for(self._roster.present, self._effort.threads, thread_counts)
        instead = [PEERS_INSTEAD[each] for each in precisions if each in PEERS_INSTEAD]
        for_peers = [each for each in instead if each not in precisions]
        tasks = [  # a workload's precisions follow one another, since ratios are taken between them
            Task(each, precision)
            for each in programme.workloads
            for precision in (*precisions, *for_peers)
            if precision == precisions[0] or programme.compares(each)
        ]

        def takes_part(task: Task, runner: Runner) -> bool:
            if task.precision in for_peers:
                return runner.is_rival
            if not programme.compared_on or runner.contestant.impl not in extras:
                return True
            return task.precision == precisions[0] and programme.compares(task.workload)

        self._note_what_is_not_compared(precisions)
        for _ in stages(runners, tasks, self._effort, self._table, takes_part):
            self._measure_limits()  # again and again, since the machine's speed drifts
            self._save()
        for _ in range(_SECOND_OPINIONS):
            if impossible_times(self.record().measurements):
                self._measure_limits()

    def record(self, partial: bool = False) -> Run:
        seed = self._effort.seed
        taken: dict[tuple[Task, int | None], list[float]] = defaultdict(list)
        for (task, runner), each in self._table.items():
            taken[task, runner.threads] += by_process(each.samples)
        measurements = tuple(
            with_limit(each, task.workload, seed, self._limits, taken[task, runner.threads])
            for (task, runner), each in self._table.items()
        )
        codes = [self._roster.exit_code([*self._cases, *measurements])]
        codes += [ExitCode.BROKEN] * partial
        if self._roster.deciding & {each.implementation for each in impossible_times(measurements)}:
            codes.append(ExitCode.UNDECIDED)
        return replace(
            self._run,
            exit_code=worst(codes),
            entrants=self._roster.entrants,
            workloads=tuple(record_of(each, seed) for each in self._programme.workloads),
            measurements=measurements,
            conformance=tuple(self._cases),
            omissions=dict(self._omissions),
            limits=self._limits,
            partial=partial,
        )

    def _save(self) -> None:
        """There may be room again by the end, and if not, the verdict can still be printed."""
        try:
            self._checkpoint(self.record(partial=True))
        except OSError as error:
            warn(f"warning: {error}; the run goes on")

    def _note_what_is_not_compared(self, precisions: Sequence[Precision]) -> None:
        if not (suites := ", ".join(self._programme.compared_on)):
            return
        if extras := ", ".join(self._roster.extras):
            self._omissions[f"{extras}, elsewhere"] = f"timed only in {precisions[0]}, on {suites}"
        if later := ", ".join(precisions[1:]):
            self._omissions[f"{later}, elsewhere"] = f"timed only on {suites}"

    def _measure_limits(self) -> None:
        timed = [each for each in self._table.values() if each.samples and each.threads]
        if not timed or _LIMITS in self._omissions:
            return
        counts = sorted({each.threads or 1 for each in timed})
        try:
            found = measure_limits(counts, any(each.implementation == AVX2.name for each in timed))
        except (UnavailableError, BuildError, OSError) as error:
            self._omissions[_LIMITS] = str(error)
        else:
            self._limits = highest([*self._limits, *found])
