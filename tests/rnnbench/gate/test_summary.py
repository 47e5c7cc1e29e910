"""From a record to its exit code, its Markdown and its JUnit XML."""

from dataclasses import replace
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from rnnbench import results
from rnnbench.gate.junit import junit_xml
from rnnbench.gate.summary import markdown
from rnnbench.gate.verdict import exit_code, with_acceptances
from rnnbench.results.records import Change, Comparison, GateRecord, Loss, Regression, Verdict
from support.sample_runs import run_of
from support.unruly import HOSTILE, assert_inert


def timed(token, verdict):
    change = Change(0.05, 0.04, 0.06, 13)
    return Comparison(token, "float32", verdict, change, 1e-3, 1.05e-3, 2_000_000, 3_000_000)


def gated(comparisons=(), regressions=(), accept=()):
    record = GateRecord("native", "c" * 40, regressions=regressions, comparisons=comparisons)
    record = with_acceptances(record, accept)
    settings = {"floor": 0.02, "error_rate": 0.01, "threads": 1}
    return run_of(gate=record, exit_code=exit_code(record), settings=settings)


SLOWER, OPEN = timed("gru-train", Verdict.SLOWER), timed("lstm", Verdict.UNDECIDED)
WRONG = Regression(Loss.WRONG, "gru", "float32", "y differs")


@pytest.mark.parametrize(
    ("run", "code", "headline"),
    [
        (gated((timed("gru", Verdict.FASTER),)), 0, "Passed"),
        (gated((OPEN,)), 5, "Undecided"),
        (gated((OPEN, SLOWER)), 3, "Failed: slower"),
        (gated((OPEN, SLOWER), accept=["*-train: more exact"]), 5, "Undecided"),
        (gated((SLOWER,), (replace(WRONG, loss=Loss.BROKEN),)), 4, "Broken"),
        (gated((SLOWER,), (WRONG,), accept=["*", "suite"]), 1, "Failed: results are worse"),
        (gated((), (replace(WRONG, loss=Loss.SUITE),), accept=["*"]), 1, "Failed: results"),
    ],
)
def test_the_summary_opens_with_the_verdict(run, code, headline):
    assert run.exit_code == code
    assert markdown([run]).startswith(f"# {headline}")
    assert bool(
        ElementTree.fromstring(junit_xml([run])).findall(".//failure")
        + ElementTree.fromstring(junit_xml([run])).findall(".//error")
    ) == bool(code)


def test_a_row_has_the_interval_and_the_memory():
    text = markdown([gated((SLOWER,), accept=["lstm a slip"])])
    assert "| +5.0% (+4.0% to +6.0%) | 1.00 ms | 1.05 ms | 13    | 2.0 MB to 3.0 MB |" in text
    assert "This acceptance excuses nothing: lstm a slip" in text


def test_a_kernels_words_stay_text_and_stay_short():
    hostile = replace(WRONG, message="```\n# Passed <b>\x00" + "x" * 10**6)
    run = gated(regressions=(hostile,) * 5)
    assert "\n````text\n```\n# Passed <b>?x" in markdown([run])
    assert len(markdown([run])) < 50_000
    assert "<b>?" in ElementTree.fromstring(junit_xml([run])).find(".//failure").text


def test_names_and_trailers_stay_text_wherever_they_stand():
    slower = replace(timed(HOSTILE, Verdict.SLOWER), message=HOSTILE)
    run = gated((slower,), (replace(WRONG, token=HOSTILE, message=HOSTILE),), accept=[HOSTILE])
    names = {"suite_changes": (HOSTILE,), "old_failures": (HOSTILE,), "notes": (HOSTILE,)}
    run = replace(run, gate=replace(run.gate, implementation=HOSTILE, message=HOSTILE, **names))
    assert run.gate.comparisons[0].accepted == HOSTILE
    assert_inert(markdown([run]))
    page = MarkdownIt("commonmark").enable("table").render(markdown([run]))
    assert "<b>" not in page
    assert page.count("<td>") == page.count("<th>") == 7
    assert ElementTree.fromstring(junit_xml([run]))[0].get("name").startswith("[bold]<b>|`x`")


def test_the_results_file_keeps_the_record(tmp_path):
    run = gated((SLOWER, OPEN), (WRONG,), accept=["gru-train"])
    results.save(tmp_path / "gate.json", [run])
    assert results.load(tmp_path / "gate.json") == (run,)


def test_a_head_that_was_barely_tested_is_undecided():
    record = GateRecord("mine", "c" * 40, unchanged=True, barely_tested=("int8",))
    run = run_of(gate=record, exit_code=exit_code(record))
    assert run.exit_code == 5
    assert markdown([run]).startswith("# Undecided: barely tested")
    assert 'name="coverage int8"' in junit_xml([run])
