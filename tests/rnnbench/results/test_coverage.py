from dataclasses import replace

import pytest

from rnnbench.conformance import CaseResult, default_cases, exit_code
from rnnbench.conformance.junit import junit_xml
from rnnbench.conformance.summary import text_summary
from rnnbench.exit_codes import ExitCode
from rnnbench.results import Measurement
from rnnbench.results.coverage import Coverage


def counted(kind=CaseResult, precision="float32", **outcomes):
    return [
        kind("k", precision, "gru-t2n1i2h2", ("gru",), outcome, 0.1)
        for outcome, count in outcomes.items()
        for _ in range(count)
    ]


@pytest.mark.parametrize(
    ("results", "code"),
    [
        (counted(passed=3, unsupported=723), ExitCode.UNDECIDED),
        (counted(passed=19, unjudged=900), ExitCode.UNDECIDED),
        (counted(passed=20, unsupported=900), ExitCode.OK),
        (counted(passed=1, unsupported=5), ExitCode.OK),
        (counted(passed=3, wrong=1, unsupported=723), ExitCode.WRONG),
        (counted(unsupported=723), ExitCode.BROKEN),
        (counted(Measurement, passed=1, unsupported=59), ExitCode.OK),
        (counted(passed=3, unsupported=723) + counted(Measurement, passed=30), ExitCode.UNDECIDED),
        (counted(unsupported=726) + counted(Measurement, passed=1), ExitCode.UNDECIDED),
        (counted(Measurement, passed=1), ExitCode.OK),
        (counted(passed=99) + counted(precision="int8", unsupported=99), ExitCode.OK),
        (counted(passed=99) + counted(precision="int8", unjudged=99), ExitCode.UNDECIDED),
    ],
)
def test_a_kernel_that_was_barely_tested_is_undecided(results, code):
    assert exit_code(results) is code


def test_the_summary_and_junit_say_why_it_is_undecided():
    results = counted(passed=3, unsupported=723)
    assert "barely tested: only 3 cases could be judged" in text_summary(results)
    assert '<error message="barely tested' in junit_xml(results, ["k"])
    other = replace(results[0], implementation="other")
    assert "<error" not in junit_xml([*results, other], ["other"])


@pytest.mark.parametrize(
    "results",
    [[], counted(unsupported=9), counted(passed=9) + counted(precision="int8", unsupported=9)],
)
def test_junit_has_an_error_exactly_when_the_verdict_has(results):
    assert ("<error" in junit_xml(results, ["k"])) == bool(exit_code(results, ["k"]))


def test_what_was_never_tested_is_named_without_what_follows_from_it():
    cases = default_cases()
    results = [CaseResult("k", "float32", each.token, each.features, "passed") for each in cases]
    assert Coverage.of(results).gaps == []
    narrow = [
        replace(result, outcome="unsupported")
        if case.cell == "darknet" or case.check.trains or case.peepholes or case.hidden > 64
        else result
        for case, result in zip(cases, results, strict=True)
    ]
    never, sizes = Coverage.of(narrow).gaps
    assert never == "never tested: darknet, gradients, peepholes"
    assert sizes.endswith("64 units")
