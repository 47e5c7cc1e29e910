"""Results as JUnit XML for CI. XML 1.0 cannot hold control characters, even escaped."""

from collections.abc import Collection, Sequence
from xml.etree import ElementTree

from rnnbench.conformance.summary import account
from rnnbench.exit_codes import ExitCode
from rnnbench.results.coverage import Coverage
from rnnbench.results.outcomes import CaseResult, Outcome, by_run
from rnnbench.text import without_controls


def junit_xml(
    results: Sequence[CaseResult], deciding: Collection[str], partial: bool = False
) -> str:
    """A test suite for each implementation and precision.

    Only a pass is a bare test case. What does not decide the exit code is marked as skipped.
    """
    root = ElementTree.Element("testsuites", name="rnnbench conform")
    passing = {each.implementation for each in results if each.outcome is Outcome.PASSED}
    for run in by_run(results):
        name = without_controls(f"{run[0].implementation}.{run[0].precision}")
        suite = ElementTree.SubElement(root, "testsuite", name=name)
        decides = run[0].implementation in deciding
        for result in run:
            kind = _junit_kind(result, decides)
            add_junit_case(suite, result.token or "availability", result.seconds, *kind)
        if decides and run[0].implementation not in passing:
            add_junit_case(suite, "something passes", 0, "error", "nothing passed", "")
        if decides and (coverage := Coverage.of(run)).is_thin:
            add_junit_case(suite, "enough is tested", 0, "error", coverage.gaps[0], "")
        if partial:
            add_junit_case(suite, "the suite finishes", 0, "error", "it was interrupted", "")
    if not deciding or not results:
        suite = ElementTree.SubElement(root, "testsuite", name="rnnbench")
        add_junit_case(suite, "something passes", 0, "error", "nothing was judged", "")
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
        "name": without_controls(name),
        "time": f"{seconds:.3f}",
    }
    case = ElementTree.SubElement(suite, "testcase", attributes)
    if tag:
        ElementTree.SubElement(
            case, tag, message=without_controls(message)
        ).text = without_controls(text)
