"""Results as text for people, and as JUnit XML for CI."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from enum import StrEnum
from xml.etree import ElementTree

from rnnbench.exit_codes import ExitCode
from rnnbench.problems.tokens import read_token
from rnnbench.results.outcomes import IN_SHRUNK_CASE, CaseResult, Outcome
from rnnbench.text import inert, one_line, without_controls
from rnnbench.wording import plural
from rnnops import InputError

MOST_FINDINGS = 20


def _grouped(
    results: Iterable[CaseResult], key: Callable[[CaseResult], Hashable]
) -> list[list[CaseResult]]:
    groups: dict[Hashable, list[CaseResult]] = {}
    for result in results:
        groups.setdefault(key(result), []).append(result)
    return list(groups.values())


def _by_run(results: Iterable[CaseResult]) -> list[list[CaseResult]]:
    return _grouped(results, lambda each: (each.implementation, each.precision))


def replay_command(result: CaseResult) -> str:
    precision = [] if result.precision == "float32" else ["--precision", result.precision]
    cell = ["--cell", result.cell_spec] if result.cell_spec else []
    case = [*cell, "--case", result.shrunk or result.token]
    return shlex.join(["rnnbench", "conform", "--impl", result.implementation, *precision, *case])


def account(result: CaseResult) -> str:
    """All that is known of one result, in a few lines."""
    if result.stale:
        return f"no case fails as this entry says; remove it: {result.known}"
    margin = f" (margin {result.margin:.3g})" if result.margin else ""
    replays = "" if result.outcome is Outcome.UNAVAILABLE else result.token
    lines = [
        result.diagnosis and f"cause: {result.diagnosis}",
        f"{replays}: {result.message or result.outcome}{margin}".removeprefix(": "),
        replays and f"{'shrunk' if result.shrunk else 'replay'}: {replay_command(result)}",
        result.known and f"known: {result.known}",
    ]
    return "\n".join(filter(None, lines))


def findings(results: Sequence[CaseResult]) -> list[list[CaseResult]]:
    """Failures and conventions, those with one cause together, the unexcused first.

    An undiagnosed case joins the first finding whose shrunk case's features it has.
    """
    notable = (e for e in results if e.outcome.is_failure or e.outcome is Outcome.CONVENTION)
    found = [each for each in notable if not each.stale]
    groups = _grouped((each for each in found if _cause(each)), lambda e: (_kind(e), _cause(e)))
    orphans: list[CaseResult] = []
    for each in found:
        if not _cause(each):
            next((group for group in groups if _belongs(each, group)), orphans).append(each)
    groups += _grouped(orphans, lambda each: (_kind(each), each.known or each.features[:1]))
    groups += [[each] for each in results if each.stale]
    return sorted(groups, key=lambda group: group[0].exit_code is ExitCode.OK)


def _kind(result: CaseResult) -> Hashable:
    return result.implementation, result.precision, result.outcome, result.exit_code


def _cause(result: CaseResult) -> str:
    if result.outcome in (Outcome.WRONG, Outcome.CONVENTION):
        return result.diagnosis.removeprefix(IN_SHRUNK_CASE)
    return re.sub(r"\d+|'\w+'", "", result.message)[:80]


def _belongs(result: CaseResult, group: list[CaseResult]) -> bool:
    example = example_of(group)
    if _kind(result) != _kind(example) or not example.shrunk:
        return False
    try:
        _, *needed = read_token(example.shrunk).features
    except InputError:  # a token from a later release's results file
        return False
    same_cell = any(each.features[:1] == result.features[:1] for each in group)
    return same_cell and set(needed) <= set(result.features)


def example_of(finding: Sequence[CaseResult]) -> CaseResult:
    return next((each for each in finding if each.shrunk), finding[0])


def text_summary(results: Sequence[CaseResult], verbose: bool = False) -> str:
    return inert("\n".join(line for run in _by_run(results) for line in _lines(run, verbose)))


def _lines(run: list[CaseResult], verbose: bool) -> Iterator[str]:
    known = sum(bool(each.known) and not each.stale for each in run)
    counts = tally([each.outcome for each in run], Outcome) + f" ({known} known)" * bool(known)
    yield f"{one_line(run[0].implementation)} in {run[0].precision}: {counts}"
    if passed := [each for each in run if each.outcome is Outcome.PASSED]:
        closest = max(passed, key=lambda each: each.margin or 0)
        yield f"  worst margin of a pass: {closest.margin:.2g} of the bound, in {closest.token}"
    else:
        yield "  nothing passed"
    for each in run if verbose else ():
        figures = f"  margin {each.margin:.2g}, {each.judged:.0%} judged" if each.margin else ""
        yield f"  {each.outcome:<11} {each.token}{figures}"
    groups = findings(run)
    for group in groups[: None if verbose else MOST_FINDINGS]:
        example = example_of(group)
        title = (
            "stale entry" if example.stale else f"{example.outcome}, {plural(len(group), 'case')}"
        )
        alike = sum(not each.diagnosis for each in group) if example.diagnosis else 0
        yield f"\n  {title}" + (f" ({alike} only by their features):" if alike else ":")
        yield from (f"    {line}" for line in account(example).splitlines())
    if len(groups) > MOST_FINDINGS and not verbose:
        yield f"\n  and {len(groups) - MOST_FINDINGS} more kinds; --verbose lists them"
    reasons = Counter(each.message for each in run if each.outcome is Outcome.UNSUPPORTED)
    yield from [""] * bool(groups and reasons)
    for reason, count in reasons.most_common(None if verbose else 3):
        yield f"  unsupported, {plural(count, 'case')}: {one_line(reason)}"
    yield ""


def tally(found: Iterable[StrEnum], order: Iterable[StrEnum]) -> str:
    """As in "3 passed, 1 wrong"."""
    counts = Counter(found)
    return ", ".join(f"{counts[each]} {each}" for each in order if counts[each])


def junit_xml(
    results: Sequence[CaseResult], deciding: Collection[str], partial: bool = False
) -> str:
    """A test suite for each implementation and precision.

    Only a pass is a bare test case. What does not decide the exit code is marked as skipped.
    """
    root = ElementTree.Element("testsuites", name="rnnbench conform")
    for run in _by_run(results):
        name = xml_text(f"{run[0].implementation}.{run[0].precision}")
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        decides = run[0].implementation in deciding
        for result in run:
            kind = _junit_kind(result, decides)
            add_junit_case(suite, result.token or "availability", result.seconds, *kind)
        if decides and not any(each.outcome is Outcome.PASSED for each in run):
            add_junit_case(suite, "something passes", 0, "error", "nothing passed", "")
        if partial:
            add_junit_case(suite, "the suite finishes", 0, "error", "it was interrupted", "")
    return junit_text(root)


def junit_text(root: ElementTree.Element) -> str:
    """The document, with each suite's counts filled in."""
    for suite in root:
        suite.set("tests", str(len(suite)))
        for attribute, tag in (
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            suite.set(attribute, str(len(suite.findall(f"*/{tag}"))))
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode") + "\n"


def _junit_kind(result: CaseResult, decides: bool) -> tuple[str, str, str]:
    code = result.exit_code if decides else ExitCode.OK
    tag = {ExitCode.WRONG: "failure", ExitCode.BROKEN: "error"}.get(code, "skipped")
    if result.outcome is Outcome.PASSED and not result.stale:
        tag = ""
    headline = f"{result.outcome}: {result.diagnosis or result.message}"
    return tag, "stale known failure" if result.stale else headline, account(result)


def add_junit_case(
    suite: ElementTree.Element, name: str, seconds: float, tag: str, message: str, text: str
) -> None:
    attributes = {
        "classname": suite.attrib["name"],
        "name": xml_text(name),
        "time": f"{seconds:.3f}",
    }
    case = ElementTree.SubElement(suite, "testcase", attributes)
    if tag:
        ElementTree.SubElement(case, tag, message=xml_text(message)).text = xml_text(text)


def xml_text(text: str) -> str:
    """XML 1.0 cannot hold control characters, even escaped, and a crash may print any."""
    return without_controls(text)
