import base64
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from rnnbench.conformance.outcomes import Outcome
from rnnbench.exit_codes import ExitCode
from rnnbench.report.page import render
from rnnbench.results import Entrant, Role
from support.sample_runs import ENTRANTS, full_run, run_of, timed, untimed


class Page(HTMLParser):
    def __init__(self, *runs):
        super().__init__()
        self.elements, self.words = [], []
        self.source = render(runs)
        self.feed(self.source)
        self.text = " ".join(self.words)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.words += data.split()

    def values(self, attribute):
        return [each[attribute] for _, each in self.elements if attribute in each]

    def chart_texts(self):
        images = (base64.b64decode(source.partition(",")[2]) for source in self.values("src"))
        return [" ".join(ElementTree.fromstring(each).itertext()) for each in images]


@pytest.fixture(scope="module")
def page():
    return Page(full_run())


def test_the_page_needs_no_other_file(page):
    assert all(source.startswith("data:image/svg+xml") for source in page.values("src"))
    assert len(page.chart_texts()) == 3  # latency, training, accuracy
    assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))


@pytest.mark.parametrize(
    "phrase",
    [
        "1.41\xd7 native wins 1 of 2, worst 0.50\xd7",
        "3.00\xd7 \xb10%, 9.0 MB",
        "No peer ran here",
        "the peepholes have no effect",
        "rnnbench conform --impl onnxruntime --case lstm-t2n1i2h2-peep",
        "clang no clang++; install clang",
        "no peepholes (1 case)",
    ],
)
def test_the_page_says(page, phrase):
    assert phrase in page.text


def test_a_loss_is_marked_as_a_win_is(page):
    cells = [each.get("class") for tag, each in page.elements if tag == "td"]
    assert (cells.count("win"), cells.count("loss")) == (2, 1)


def test_a_run_that_judged_nothing_says_so():
    page = Page(run_of(exit_code=ExitCode.BROKEN, commit=None, settings={}))
    assert re.search("Broken.*Nothing was timed.*suite was not run", page.text)


def test_users_text_stays_text():
    token, name = '<script>"$\\x$&\x01', "_<i>mine"
    page = Page(
        run_of(
            timed(name, token, 1.0),
            timed("torch", token, 2.0),
            untimed("native", token, Outcome.RAISED, "<img src=x>"),
            entrants=(*ENTRANTS, Entrant(name, Role.GUEST, "cpu")),
        )
    )
    assert not {"script", "i"} & {tag for tag, _ in page.elements}
    assert "<img src=x>" in page.text
    speed, _ = page.chart_texts()
    assert '<script>"$\\x$&?' in speed
    assert name in speed
