"""A gate's runs as JUnit XML. Only what was judged and passed is a bare test case."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from rnnbench.conformance import Outcome
from rnnbench.conformance.junit import add_junit_case, junit_text
from rnnbench.exit_codes import ExitCode
from rnnbench.gate.verdict import code_of
from rnnbench.results import Run
from rnnbench.results.records import GateRecord, Verdict
from rnnbench.text import without_controls

SUITES_NAME = "rnnbench gate"
_TAGS = {ExitCode.OK: "skipped", ExitCode.WRONG: "failure", ExitCode.SLOWER: "failure"}


def junit_xml(runs: Sequence[Run]) -> str:
    root = ElementTree.Element("testsuites", name=SUITES_NAME)
    for run in runs:
        if record := run.gate:
            suite = ElementTree.SubElement(
                root, "testsuite", name=without_controls(record.implementation)
            )
            for name, tag, message, text in _cases(run, record):
                add_junit_case(suite, name, 0, tag, message, text)
    return junit_text(root)


def _cases(run: Run, record: GateRecord) -> Iterator[tuple[str, str, str, str]]:
    if record.message:
        yield "gate", "error", record.message.splitlines()[0], record.message
    for precision in record.barely_tested:
        yield f"coverage {precision}", "error", "too few cases could be judged", ""
    if record.unchanged:
        yield "speed", "skipped", "nothing that the implementation is made from has changed", ""
    if record.first:
        yield "speed", "skipped", "base has no such implementation, so nothing was compared", ""
    for each in record.regressions:
        message = each.loss + f"; accepted: {each.accepted}" * bool(each.accepted)
        tag = _TAGS.get(code_of(each), "error")
        yield f"results {each.token} {each.precision}", tag, message, each.message
    regressed = {(each.token, each.precision) for each in record.regressions}
    for case in run.conformance:
        if (case.token, case.precision) not in regressed:
            tag = "" if case.outcome is Outcome.PASSED else "skipped"
            yield f"results {case.token} {case.precision}", tag, case.outcome, case.message
    for one in record.comparisons:
        passed = one.verdict in (Verdict.SAME, Verdict.FASTER)
        message = f"{one.verdict}: {one.change or one.message}"
        message += f"; accepted: {one.accepted}" * bool(one.accepted)
        tag = "" if passed else _TAGS.get(code_of(one), "error")
        yield f"speed {one.token} {one.precision}", tag, message, ""
