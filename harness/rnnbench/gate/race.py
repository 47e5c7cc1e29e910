"""Base against head on the one scheduler, with more pairs wherever the answer is still open."""

from collections.abc import Callable
from random import Random
from time import monotonic

from rnnbench.gate.statistics import Design, log_ratios
from rnnbench.progress import track
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import Comparison, Verdict
from rnnbench.results.statistics import typical
from rnnbench.timing.checking import Table
from rnnbench.timing.plan import Effort, Runner, Task
from rnnbench.timing.scheduler import Round
from rnnbench.wording import plural


def race(
    base: Runner,
    head: Runner,
    table: Table,
    effort: Effort,
    design: Design,
    budget: float,
    after_look: Callable[[list[Comparison]], object] = lambda _: None,
) -> list[Comparison]:
    """Adds samples to the checked `table`. The first look is taken whatever the `budget`."""
    tasks = [task for task, runner in table if runner == head]
    deadline, shuffler = monotonic() + budget, Random()

    def timeable(task: Task) -> bool:
        return all(table[task, runner].outcome is Outcome.PASSED for runner in (base, head))

    def is_open(task: Task) -> bool:
        return compare(task, base, head, table, design).verdict is Verdict.UNDECIDED

    def comparisons() -> list[Comparison]:
        return [compare(task, base, head, table, design) for task in tasks]

    remaining, pairs = list(filter(timeable, tasks)), 0
    for look in design.looks:
        if not remaining or (pairs and monotonic() > deadline):
            break
        description = f"timing {plural(len(remaining), 'workload')}, up to pair {look}"
        for _ in track(range(pairs, look), description, look - pairs):
            if pairs >= design.looks[0] and monotonic() > deadline:
                break  # this look is taken early, and is the last
            runners = shuffler.sample([base, head], 2)  # neither is always started first
            list(Round(runners, table, effort, shuffler).run(remaining))
            remaining, pairs = list(filter(timeable, remaining)), pairs + 1
        remaining = list(filter(is_open, remaining))
        after_look(comparisons())
    return comparisons()


def compare(task: Task, base: Runner, head: Runner, table: Table, design: Design) -> Comparison:
    before, after = table[task, base], table[task, head]
    identity = (task.workload.token, task.precision)
    for side, result, verdict in (
        ("head", after, Verdict.NOT_TIMED),
        ("base", before, Verdict.NEW),
    ):
        if result.outcome is not Outcome.PASSED:
            message = f"{side}: {result.outcome}: {result.message}"
            return Comparison(*identity, verdict, head_peak_bytes=after.peak_bytes, message=message)
    change = design.change(log_ratios(before.samples, after.samples))
    times = (typical(before.samples), typical(after.samples))
    peaks = (before.peak_bytes, after.peak_bytes)
    return Comparison(*identity, design.verdict(change), change, *times, *peaks)
