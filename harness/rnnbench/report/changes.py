"""What changed on one machine since its previous commit. No time is set against another run's."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from rnnbench.report import glossary
from rnnbench.report.findings import at_worst, key_of
from rnnbench.report.history import Digest
from rnnbench.report.trends import Point
from rnnbench.results import Run
from rnnbench.results.outcomes import CaseResult, Outcome
from rnnbench.results.records import Verdict
from rnnbench.wording import listed, plural, ratio

# An interval covers the noise within a run, and there is more between runs.
LEAST_CHANGE = 0.05


class Tone(IntEnum):
    WORSE = 0
    BETTER = 1
    PLAIN = 2


@dataclass(frozen=True)
class News:
    tone: Tone
    implementation: str
    text: str


class Repeat(NamedTuple):
    """A speed-up, and the last earlier one over the same peers on the same workloads."""

    run: Digest  # that the earlier one is from
    old: Point
    new: Point


def since(run: Digest, previous: Digest) -> str:
    """Nothing if it is of the previous commit, which the page names once for all."""
    if run.revision == previous.revision:
        return ""
    return f" (since {run.commit.id[:8] if run.commit else run.started[:10]})"


def repeated(
    before: Iterable[CaseResult], after: Iterable[CaseResult]
) -> list[tuple[CaseResult, CaseResult]]:
    """The cases or workloads that both ran."""
    earlier = {key_of(each): each for each in at_worst(before)}
    return [(earlier[key_of(each)], each) for each in at_worst(after) if key_of(each) in earlier]


def in_outcomes(
    pairs: Iterable[tuple[CaseResult, CaseResult]], noun: str, when: str = ""
) -> Iterator[News]:
    moves = Counter(
        (new.implementation, new.precision, move) for old, new in pairs if (move := _move(old, new))
    )
    for (name, precision, (tone, verb)), count in moves.items():
        yield News(tone, name, f"{verb} {plural(count, noun)} in {precision}{when}")


def _move(before: CaseResult, after: CaseResult) -> tuple[Tone, str] | None:
    if after.outcome.is_failure:
        return None if before.outcome.is_failure else (Tone.WORSE, "now fails")
    if after.outcome is Outcome.PASSED and before.outcome is not Outcome.PASSED:
        return Tone.BETTER, "now passes"
    if after.outcome is Outcome.UNSUPPORTED and before.outcome is Outcome.PASSED:
        return Tone.WORSE, "no longer supports"
    return None


def comparable(before: Sequence[Digest], after: Sequence[Digest]) -> list[Repeat]:
    earlier, later = (
        {
            (p.course, p.implementation, p.basis): (d, p)
            for d in side
            for p in d.points
            if p.interval
        }
        for side in (before, after)
    )
    return [Repeat(*earlier[key], point) for key, (_, point) in later.items() if key in earlier]


def incomparable(before: Sequence[Digest], after: Sequence[Digest]) -> int:
    """How many speed-ups were measured before, but never on the same peers and workloads."""
    earlier, later = (
        {(p.course, p.implementation, p.basis) for d in side for p in d.points if p.speedup}
        for side in (before, after)
    )
    followed = {key[:2] for key in earlier}
    return sum(key[:2] in followed for key in later - earlier)


def in_speed(repeats: Sequence[Repeat], previous: Digest) -> Iterator[News]:
    for run, old, new in repeats:
        if not (old.interval and new.interval and old.speedup and new.speedup):
            continue
        apart = new.interval.low > old.interval.high or new.interval.high < old.interval.low
        if apart and abs(new.speedup - old.speedup) >= LEAST_CHANGE * old.speedup:
            tone, verb = (
                (Tone.BETTER, "rose") if new.speedup > old.speedup else (Tone.WORSE, "fell")
            )
            where = f"{glossary.suite(new.course.suite).title}, {new.course.precision}"
            text = f"{verb} from {ratio(old.speedup)} to {ratio(new.speedup)}"
            yield News(
                tone,
                new.implementation,
                f"{text} the fastest peer's speed on {where}{since(run, previous)}",
            )


def in_setup(before: Sequence[Run], after: Sequence[Run]) -> Iterator[News]:
    """A new compiler or peer explains many a change."""
    earlier = {each.implementation: each for run in before for each in run.entrants}
    for name, new in {each.implementation: each for run in after for each in run.entrants}.items():
        if (old := earlier.get(name)) is None:
            continue
        if new.absence and not old.absence:
            yield News(Tone.WORSE, name, "no longer takes part")
        for key in ("compiler", "cudnn", "cuda driver", name.removesuffix("-cuda")):
            was, now = old.details.get(key), new.details.get(key)
            if was and now and was != now:
                yield News(Tone.PLAIN, name, f"has {key} {now}, after {was}")


def from_gate(run: Run) -> Iterator[News]:
    """The gate timed both commits in one run, so its ratios stand."""
    if (gate := run.gate) is None:
        return
    base, name = f"against {gate.base[:8]}", gate.implementation
    losses = Counter((each.loss, bool(each.accepted)) for each in gate.regressions)
    for (loss, accepted), count in losses.items():
        text = f"{base}: {loss}, {plural(count, 'case')}"
        yield News(Tone.WORSE, name, text + ", accepted" * accepted)
    tones = {Verdict.SLOWER: Tone.WORSE, Verdict.FASTER: Tone.BETTER}
    for each in gate.comparisons:
        if each.change and each.verdict in tones:
            where = each.token + f" in {each.precision}" * (each.precision != "float32")
            text = f"is {each.verdict} on {where} {base}: time {each.change}"
            yield News(tones[each.verdict], name, text + ", accepted" * bool(each.accepted))
    rest = Counter(each.verdict for each in gate.comparisons if each.verdict not in tones)
    counts = listed(f"{verdict} on {plural(count, 'workload')}" for verdict, count in rest.items())
    skipped = "new, so not compared" if gate.first else "unchanged" * gate.unchanged
    if remark := gate.message or counts or skipped:
        yield News(Tone.PLAIN, name, f"in the gate {base}: {remark}")
