"""What went wrong, and what was not run: results gathered under their causes."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from rnnbench.conformance import grouping, summary
from rnnbench.problems.models import replay_options
from rnnbench.results import Measurement, Run
from rnnbench.results.coverage import Coverage
from rnnbench.results.outcomes import CaseResult, Outcome, by_run
from rnnbench.results.statistics import typical
from rnnbench.wording import duration, plural

_NOT_RUN = (Outcome.UNSUPPORTED, Outcome.UNAVAILABLE, Outcome.UNJUDGED)

Key = tuple[str, str, str]  # an implementation, a precision and a token


@dataclass(frozen=True)
class Finding:
    """Results of one implementation with one cause, and the plainest example of them."""

    example: CaseResult
    extent: str
    decides: bool
    run: Run
    cases: Sequence[CaseResult]  # all of them, unless they are workloads
    examples: Sequence[CaseResult]  # one for each way to show it

    @property
    def replay(self) -> str:
        """Commands, each under a comment that says what its case needs."""
        lines = (
            (e.shrunk and f"# needs {summary.needs(e)}", self.command(e)) for e in self.examples
        )
        return "\n".join(line for pair in lines for line in pair if line)

    def command(self, result: CaseResult) -> str:
        return replay(result, self.run)

    @property
    def kind(self) -> str:
        if self.example.stale:
            return "listed as a known failure, but no longer fails"
        return f"{self.example.outcome}{', as known' if self.example.known else ''}"


@dataclass(frozen=True)
class Omission:
    what: str
    why: str


@dataclass(frozen=True)
class Tally:
    """One implementation's conformance outcomes at one precision."""

    implementation: str
    precision: str
    outcomes: Counter[Outcome]
    worst_margin: float | None  # among the cases that passed
    refusals: Counter[str]  # the reasons for the unsupported cases
    coverage: Coverage
    advice: str  # on what it could declare

    @property
    def refuses_all(self) -> bool:
        return self.refusals.total() == self.outcomes.total()


def key_of(case: CaseResult) -> Key:
    return case.implementation, case.precision, case.token


def at_worst(results: Iterable[CaseResult]) -> tuple[CaseResult, ...]:
    """Each case once, with the worst outcome that it had."""
    cases: dict[Key, CaseResult] = {}
    for each in results:
        cases[key_of(each)] = max(each, cases.get(key_of(each), each), key=_badness)
    return tuple(cases.values())


def _badness(case: CaseResult) -> tuple[bool, bool]:
    return bool(case.exit_code), case.outcome.is_failure


def faults(runs: Iterable[Run]) -> set[Key]:
    """The results that count against the runs' verdicts. A gate counts only what got worse."""
    found = set()
    for run in runs:
        deciding = {each.implementation for each in run.entrants if each.decides}
        regressions = run.gate.regressions if run.gate else ()
        worse = {(each.precision, each.token) for each in regressions if not each.accepted}
        found |= {
            key_of(each)
            for each in (*run.conformance, *run.measurements)
            if each.exit_code and each.implementation in deciding
            if not run.gate or (each.precision, each.token) in worse
        }
    return found


def findings(runs: Sequence[Run], counted: Collection[Key] | None = None) -> list[Finding]:
    """Those that set the exit code come first, and other conventions last.

    `counted` are the faults, if the verdict is not that of these very runs.
    """
    counted = faults(runs) if counted is None else counted
    found = []
    for run in runs:
        judged = [each for each in run.measurements if each.outcome not in _NOT_RUN]
        for group in [*grouping.findings(run.conformance), *grouping.findings(judged)]:
            example = grouping.example_of(group)
            noun = "workload" if isinstance(example, Measurement) else "case"
            decides = any(each.exit_code and key_of(each) in counted for each in group)
            extent = summary.extent_of(group, noun)
            examples = list(grouping.triggers_of(group).values())[: summary.MOST_TRIGGERS]
            cases = () if isinstance(example, Measurement) else group
            found.append(Finding(example, extent, decides, run, cases, examples or [example]))
    return sorted(found, key=lambda each: (not each.decides, not each.example.outcome.is_failure))


def replay(result: CaseResult, run: Run) -> str:
    """The command that runs this one case or workload again."""
    if not isinstance(result, Measurement):
        return summary.replay_command(result) if result.token else ""
    words = replay_options(result.token) if ":" in result.token else ["--shape", result.token]
    words = ["--cell", result.cell_spec, *words] if result.cell_spec else words
    words += ["--precision", result.precision] if result.precision != "float32" else []
    words += ["--threads", str(result.threads)] if result.threads else []
    words += ["--seed", str(seed)] if (seed := run.settings.get("seed")) else []
    return shlex.join(["rnnbench", "bench", "--impl", result.implementation, *words])


def over_limit(measurement: Measurement) -> str:
    threads = f" on {plural(measurement.threads, 'thread')}" if measurement.threads else ""
    taken, least = duration(typical(measurement.samples)), duration(measurement.limit_seconds or 0)
    where = f"{measurement.token} in {measurement.precision}{threads}"
    return f"took {taken} for {where}, where the limit is {least}"


def omissions(runs: Sequence[Run]) -> list[Omission]:
    found = []
    for run in runs:
        found += [Omission(each.implementation, each.absence) for each in run.entrants]
        found += [Omission(what, why) for what, why in run.omissions.items()]
        skipped: dict[tuple[str, str, str], set[str]] = defaultdict(set)
        for each in run.measurements:
            if each.outcome in _NOT_RUN:
                skipped[each.implementation, each.precision, each.message].add(each.token)
        for (name, precision, why), tokens in skipped.items():
            extent = plural(len(tokens), "workload") if len(tokens) > 1 else min(tokens)
            found.append(Omission(f"{name} on {extent} in {precision}", why))
    return [each for each in dict.fromkeys([*_gaps(runs), *found]) if each.why]


def _gaps(runs: Sequence[Run]) -> Iterator[Omission]:
    """What the suite could not test of the implementations that decide, over all shards."""
    deciding = {each.implementation for run in runs for each in run.entrants if each.decides}
    cases = (each for run in runs for each in run.conformance if each.implementation in deciding)
    for own in by_run(cases):
        who = f"{own[0].implementation} in {own[0].precision}"
        yield Omission(f"conformance of {who}", "; ".join(Coverage.of(own).gaps))


def tallies(run: Run) -> list[Tally]:
    return [
        Tally(
            results[0].implementation,
            results[0].precision,
            Counter(each.outcome for each in results),
            max((each.margin or 0 for each in results if _passed(each)), default=None),
            Counter(each.message for each in results if each.outcome is Outcome.UNSUPPORTED),
            Coverage.of(results),
            summary.covering_advice(results),
        )
        for results in by_run(run.conformance)
    ]


def _passed(result: CaseResult) -> bool:
    return result.outcome is Outcome.PASSED
