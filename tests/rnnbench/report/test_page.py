import re
from dataclasses import replace

import matplotlib
import pytest

from rnnbench.exit_codes import ExitCode
from rnnbench.report.marks import marks_for
from rnnbench.results.outcomes import Outcome
from rnnbench.results.records import ModelRecord
from support.pages import HOSTILE, index_of
from support.sample_runs import (
    at_commit,
    case,
    full_run,
    remnant,
    renamed,
    rich_run,
    run_of,
    timed,
    untimed,
)


@pytest.fixture(scope="module")
def page():
    return index_of(full_run())


@pytest.fixture(scope="module")
def rich():
    return index_of(at_commit(rich_run(0), 0), at_commit(rich_run(1, gain=0.5), 1))


def test_the_page_needs_no_other_file(rich):
    assert all(source.startswith("data:image/svg+xml") for source in rich.values("src"))
    anchors = {link[1:] for link in rich.values("href") if re.match("#.", link)}
    assert anchors <= set(rich.values("id"))


@pytest.mark.parametrize(
    "phrase",
    [
        "1.41\xd7 native interval 1.41\u20131.41; wins 1 of 2, loses 1 of 2, worst 0.50\xd7",
        "30.0 ms torch 2 threads 15.0 MB 10.0 ms 3.00\xd7 interval 3.00\u20133.00 9.0 MB",
        "No peer has a time here, so",
        "the peepholes have no effect",
        "rnnbench conform --impl onnxruntime --case lstm-t2n1i2h2-peep",
        "clang no clang++; install clang",
        "no peepholes (1 case)",
        "There is no earlier commit",
        "No time under Speed comes from a run that measured the machine's limits",
    ],
)
def test_the_page_says(page, phrase):
    assert phrase in page.text


@pytest.mark.parametrize(
    "label",
    [
        "geometric mean",
        "workloads, the worst first",
        "one step: median to p99",
        "speed-up over native in float32",
        "error over its bound",
        "share of the machine's limit",
        "operations a second",
        "hidden units",
        "speed-up over itself on 1 thread",
        "2027-01-01",
    ],
)
def test_a_run_of_every_kind_has_every_chart(rich, label):
    assert any(label in text for text in rich.chart_texts())


@pytest.mark.parametrize(
    "phrase",
    [
        "native fell from",
        "native does worst on",
        "560 Gop/s",
        "at p99",
        "Not supported at all: torch in float32.",
        "Each build beside native",
    ],
)
def test_the_rich_page_says(rich, phrase):
    assert phrase in rich.text


def test_a_loss_is_marked_as_a_win_is(page):
    cells = [each.get("class") for tag, each in page.elements if tag == "td"]
    assert (cells.count("won"), cells.count("lost")) == (2, 1)


def test_a_workload_that_is_too_close_to_call_is_marked_as_neither():
    ours = timed("native", "a", 0, samples=((0.5,), (1.0,), (1.9,)))
    page = index_of(run_of(ours, timed("torch", "a", 1.5)))
    assert not {"won", "lost", "win", "loss"} & set(page.values("class"))


def test_a_models_name_is_whole_in_its_chart():
    token = "a_rather_long_name_for_one_speech_model.onnx:/encoder/LSTM:t100-n1"
    page = index_of(run_of(timed("native", token, 1), timed("torch", token, 2)))
    assert token.partition(":")[0] + "/encoder/LSTM" in "".join(page.chart_texts()[0].split())
    assert "speech_model.onnx, timed alone: our CPU kernel is 2.00" in page.text


def test_an_implementation_has_its_colour_in_the_page_and_in_the_charts(page):
    colour = marks_for(["onnxruntime"])["onnxruntime"].colour
    number = re.search(r'<i class="(m\d+)"></i>onnxruntime', page.source)[1]
    assert f".{number} {{ background: {colour};" in page.source
    assert colour.encode() in page.charts()[0]


def test_a_run_that_judged_nothing_says_so():
    page = index_of(run_of(exit_code=ExitCode.BROKEN, commit=None, settings={}))
    assert re.search("Broken.*Nothing was timed.*suite was not run", page.text)


def test_an_implementation_that_only_failed_has_a_page():
    absent = replace(case("cuda", "", Outcome.UNAVAILABLE, message="no build"), features=())
    page = index_of(run_of(untimed("native", "a", Outcome.WRONG), conformance=(absent,)))
    assert re.search(
        "2 faults in our GPU kernel and our CPU kernel.*no time counts.*no build", page.text
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [*range(5), 315])  # in 315, only a spare build has a time
def test_any_remnant_of_a_run_has_a_page(seed):
    runs = [at_commit(remnant(rich_run(), 2 * seed + number), number) for number in range(2)]
    assert "What changed?" in index_of(*runs).text


def test_figures_from_an_older_commit_say_so():
    checked = run_of(conformance=full_run().conformance)
    raced = run_of(timed("native", "a", 1))
    assert "last checked at 00010001" in index_of(at_commit(checked, 1), at_commit(raced, 2)).text
    assert "last timed at 00010001" in index_of(at_commit(raced, 1), at_commit(checked, 2)).text


def test_a_partial_run_is_not_simply_passed():
    page = index_of(replace(full_run(), partial=True))
    assert re.search(r"Passed \(partial\).*Passed so far partial A run was interrupted", page.text)


def test_users_text_stays_text():
    with matplotlib.rc_context({"text.usetex": True}):
        page = index_of(renamed(full_run(), HOSTILE), renamed(at_commit(full_run(), 1), HOSTILE))
    assert "script" not in {tag for tag, _ in page.elements}
    assert page.text.count(HOSTILE.replace("\x01", "?")) > 10
    assert page.source.replace("\n", "").isprintable()
    assert any("=</style></title" in text for text in page.chart_texts())


def test_a_dollar_in_a_chart_is_only_a_dollar():
    page = index_of(
        run_of(timed("native", "$\\x$&\x01\udcff", 1), timed("torch", "$\\x$&\x01\udcff", 2))
    )
    assert "$\\x$&??" in page.chart_texts()[0]


def test_the_answer_about_a_model_is_on_the_page_as_text():
    models = (ModelRecord("<b>.onnx", ("win",)),)
    assert "<b>.onnx: On the recurrent" in index_of(replace(full_run(), models=models)).text
