"""Results as text for people."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum

from rnnbench.conformance.grouping import cells_of, example_of, findings, triggers_of
from rnnbench.conformance.triggers import Trigger
from rnnbench.problems.model_tokens import is_of_model
from rnnbench.results.coverage import Coverage
from rnnbench.results.outcomes import CaseResult, Outcome, by_run
from rnnbench.text import inert, one_line
from rnnbench.wording import declared, plural

MOST_FINDINGS, MOST_TRIGGERS = 20, 5


def replay_command(result: CaseResult) -> str:
    from rnnbench.problems.models import replay_options  # slow to import, and workers do without

    words = [] if result.precision == "float32" else ["--precision", result.precision]
    words += ["--cell", result.cell_spec] if result.cell_spec else []
    words += replay_options(result.token) if is_of_model(result.token) else []
    words += ["--case", result.shrunk or result.token]
    return shlex.join(["rnnbench", "conform", "--impl", result.implementation, *words])


def account(result: CaseResult, also: Iterable[CaseResult] = ()) -> str:
    """All that is known of one result, in a few lines. `also` has its finding's other triggers."""
    if result.stale:
        return f"no case fails as this entry says; remove it: {result.known}"
    margin = f" (margin {result.margin:.3g})" if result.margin else ""
    replays = "" if result.outcome is Outcome.UNAVAILABLE else result.token
    lines = [
        result.diagnosis and f"cause: {result.diagnosis}",
        f"{replays}: {result.message or result.outcome}{margin}".removeprefix(": "),
        *(_replay_lines(result, "needs") if replays else ()),
        *(line for each in also for line in _replay_lines(each, "or")),
        result.known and f"known: {result.known}",
    ]
    if result.covering_error:
        lines.append(f"{_covering(result.covering_error)} would cover this case")
    return "\n".join(filter(None, lines))


def needs(result: CaseResult) -> str:
    """What its shrunk case has left."""
    return (
        f"{Trigger.of(result.shrunk) or result.shrunk}" + ", perhaps less" * result.shrunk_in_part
    )


def _replay_lines(result: CaseResult, label: str) -> Iterator[str]:
    if result.shrunk:
        yield f"{label}: {needs(result)}"
    yield f"{'shrunk' if result.shrunk else 'replay'}: {replay_command(result)}"


def _covering(error: float) -> str:
    return f"if its activations are approximate, activation_error = {error:g}"


def covering_advice(run: Sequence[CaseResult]) -> str:
    """The error that one implementation could declare, if that would leave nothing wrong."""
    errors = [e.covering_error for e in run if e.outcome is Outcome.WRONG and not e.known]
    if not errors or not all(errors):
        return ""
    return f"{_covering(max(errors))} would cover all that is wrong"


def extent_of(finding: Sequence[CaseResult], noun: str = "case") -> str:
    """As in "3 cases of lstm, gru"."""
    cells = ", ".join(cells_of(finding))
    return plural(len({each.token for each in finding}), noun) + f" of {cells}" * bool(cells)


def text_summary(results: Sequence[CaseResult], verbose: bool = False) -> str:
    return inert("\n".join(line for run in by_run(results) for line in _lines(run, verbose)))


def _lines(run: list[CaseResult], verbose: bool) -> Iterator[str]:
    coverage = Coverage.of(run)
    known = sum(bool(each.known) and not each.stale for each in run)
    counts = tally([each.outcome for each in run], Outcome) + f" ({known} known)" * bool(known)
    yield f"{one_line(run[0].implementation)} in {run[0].precision}: {counts}"
    if error := max(each.activation_error for each in run):
        yield f"  judged as it declares, with {declared(error)}"
    if coverage.stand_ins:
        yield f"  {plural(coverage.stand_ins, 'case')} ran in place of unsupported ones"
    if passed := [each for each in run if each.outcome is Outcome.PASSED]:
        closest = max(passed, key=lambda each: each.margin or 0)
        if closest.margin:  # or only empty inputs passed
            yield f"  worst margin of a pass: {closest.margin:.2g} of the bound, in {closest.token}"
    elif all(each.outcome is Outcome.UNSUPPORTED for each in run):
        yield f"  nothing passed. {Coverage.ADVICE}"
    else:
        yield "  nothing passed"
    yield from (f"  {gap}" for gap in coverage.gaps)
    for each in run if verbose else ():
        figures = f"  margin {each.margin:.2g}, {each.judged:.0%} judged" if each.margin else ""
        refused = f"  in place of {each.stands_for}" * bool(each.stands_for)
        yield f"  {each.outcome:<11} {each.token}{figures}{refused}"
    groups = findings(run)
    for group in groups[: None if verbose else MOST_FINDINGS]:
        yield from _lines_of_finding(group, verbose)
    if len(groups) > MOST_FINDINGS and not verbose:
        yield f"\n  and {len(groups) - MOST_FINDINGS} more kinds; --verbose lists them"
    if advice := covering_advice(run):
        yield f"\n  {advice}"
    reasons = Counter(each.message for each in run if each.outcome is Outcome.UNSUPPORTED)
    yield from [""] * bool(groups and reasons)
    for reason, count in reasons.most_common(None if verbose else 3):
        yield f"  unsupported, {plural(count, 'case')}: {one_line(reason)}"
    yield ""


def _lines_of_finding(group: list[CaseResult], verbose: bool) -> Iterator[str]:
    example, others = example_of(group), list(triggers_of(group).values())[1:]
    title = "stale entry" if example.stale else f"{example.outcome}, {extent_of(group)}"
    alike = sum(not each.diagnosis for each in group) if example.diagnosis else 0
    yield f"\n  {title}" + (f" ({alike} not diagnosed, but alike):" if alike else ":")
    shown = others[: None if verbose else MOST_TRIGGERS - 1]
    yield from (f"    {line}" for line in account(example, shown).splitlines())
    if len(others) > len(shown):
        yield f"    and {plural(len(others) - len(shown), 'more trigger')}; --verbose lists them"


def tally(found: Iterable[StrEnum], order: Iterable[StrEnum]) -> str:
    """As in "3 passed, 1 wrong"."""
    counts = Counter(found)
    return ", ".join(f"{counts[each]} {each}" for each in order if counts[each])
