from pathlib import Path

import pytest

from rnnbench.conformance import Case, CaseResult, default_cases, exit_code
from rnnbench.conformance.known import MAX_BYTES, apply_known_failures, read_known_failures
from rnnbench.exit_codes import ExitCode
from rnnops import InputError


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "kernel.txt"
        path.write_bytes(text.encode(encoding))
        return read_known_failures(path, "kernel")

    return read


def results(outcome="passed", feature="peepholes", precision="float32"):
    return [
        CaseResult("kernel", precision, c.token, c.features, outcome)
        if feature in c.features
        else CaseResult("kernel", precision, c.token, c.features, "passed")
        for c in default_cases()
    ]


def test_an_entry_excuses_its_own_cases_and_outcome_only(read):
    entries = read("wrong lstm peepholes  # ignored")
    assert exit_code(apply_known_failures(results("wrong"), entries)) is ExitCode.OK
    for other in (results("raised"), results("wrong", "lstm"), results("wrong", precision="int8")):
        assert exit_code(apply_known_failures(other, entries)) is ExitCode.WRONG


@pytest.mark.parametrize("selector", ["peepholes", "lstm-t4n3i5h7-state-peep"])
def test_a_stale_entry_fails_the_run(read, selector):
    marked = apply_known_failures(results(), read(f"wrong {selector}"))
    assert sum(each.stale for each in marked) == 1
    assert exit_code(marked) is ExitCode.WRONG


def test_a_part_of_the_suite_cannot_make_an_entry_stale(read):
    assert not any(e.stale for e in apply_known_failures(results()[::2], read("wrong peepholes")))


def test_another_seed_can_make_an_entry_stale(read):
    passed = [CaseResult("k", "float32", c.token, c.features, "passed") for c in default_cases(4)]
    assert any(each.stale for each in apply_known_failures(passed, read("wrong peepholes")))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_reads_however_it_was_saved(read, encoding):
    saved = read("# note\r\n\r\n\twrong,timed-out   gru  float16 # why \r\n", encoding)
    assert saved == read("wrong,timed-out gru float16 # why")


def test_an_entry_may_be_typed_as_the_summary_prints_it(read):
    (typed,), (plain,) = read("Wrong, timed out gru, stacked"), read("wrong,timed-out gru stacked")
    assert (typed.outcomes, typed.words) == (plain.outcomes, plain.words)


def test_a_case_that_was_not_judged_cannot_make_an_entry_stale(read):
    marked = apply_known_failures(results("unjudged", "soak"), read("wrong soak"))
    assert exit_code(marked) is ExitCode.OK


def test_an_entry_never_hides_a_failure_of_another_kind(read):
    marked = apply_known_failures(results("crashed", "soak"), read("wrong soak"))
    assert not any(each.known for each in marked)
    assert exit_code(marked) is ExitCode.BROKEN


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("\nbad gru", "line 2: the outcome is 'bad'"),
        ("passed gru", "the outcome is 'passed'"),
        ("wrong peeholes", "'peeholes' is no feature"),
        ("wrong int8 int16 gru", "both int8 and int16"),
        ("wrong", "selects no case"),
        ("wrong gru peepholes", "selects no case"),
        ("wrong gru gru-t1n1i1h1 lstm", "selects no case"),
        ("wrong lstm-t1", "expected a token"),
        pytest.param("#" * (MAX_BYTES + 1), "larger than", id="huge"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(read, text, complaint):
    with pytest.raises(InputError, match=complaint):
        read(text)


def test_a_folder_has_a_file_for_each_implementation():
    folder = Path(__file__).parents[3] / "ci" / "known-failures"
    assert all(read_known_failures(folder, path.stem) for path in folder.iterdir())
    assert read_known_failures(folder, "native") == []


def test_an_entry_may_select_only_cases_that_stand_for_refused_ones(read):
    entries = read("crashed reverse empty-batch")
    case = Case.parse("gru-t3n0i3h4-rev")
    crashed = CaseResult("kernel", "float32", case.token, case.features, "crashed")
    for run in (results(), [*results(), crashed]):
        assert exit_code(apply_known_failures(run, entries)) is ExitCode.OK
