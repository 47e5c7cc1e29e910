"""The site in a real browser. `nox -s browser` sets CHROMIUM, and installs what drives it."""

import os
import threading
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rnnbench import results
from rnnbench.commands.report import report
from support.pages import HOSTILE
from support.sample_runs import at_commit, renamed, rich_run

pytestmark = pytest.mark.skipif("CHROMIUM" not in os.environ, reason="`nox -s browser` runs these")

PUBLISHED = sorted((Path(__file__).parents[3] / "reports").glob("*.json"))
SUB_PATH = "some/project"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The published results, and a machine with a history and hostile text in every field."""
    root = tmp_path_factory.mktemp("served")
    runs = [renamed(at_commit(rich_run(n, 1 + n / 3), n), HOSTILE + "x" * 90) for n in range(3)]
    results.save(root / "runs.json", [*runs[:-1], replace(runs[-1], partial=True)])
    report([root / "runs.json", *PUBLISHED], root / SUB_PATH)
    return root


@pytest.fixture(scope="module")
def served(root):
    handler = partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{SUB_PATH}/"
        server.shutdown()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=os.environ["CHROMIUM"])


@pytest.fixture
def visit(browser):
    """Opens a page, lets no request leave its site, and fails the test at any complaint."""
    complaints = []

    def visit(site, name, viewport=DESKTOP):
        def keep_within(route):
            if route.request.url.startswith(site):
                return route.continue_()
            complaints.append(f"outside request: {route.request.url}")
            return route.abort()

        page.route("**/*", keep_within)
        page.set_viewport_size(viewport)
        page.goto(site + name)
        return page

    with browser.new_page() as page:
        for event in ("console", "pageerror", "requestfailed"):
            page.on(event, lambda what: complaints.append(str(what)))
        page.on("dialog", lambda dialog: (complaints.append("a script ran"), dialog.dismiss()))
        page.on("response", lambda answer: answer.ok or complaints.append(answer.url))
        yield visit
    assert not complaints


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
@pytest.mark.parametrize("scheme", ["http", "file"])
def test_every_page_is_whole_and_fits(visit, root, served, scheme, viewport):
    directory = root / SUB_PATH
    site = served if scheme == "http" else f"{directory.as_uri()}/"
    pages = sorted(directory.glob("*.html"))
    assert len(pages) >= 3
    for path in pages:
        page = visit(site, path.name, viewport)
        assert page.evaluate(OVERFLOW) == 0, path.name
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        assert page.evaluate(OVERFLOW) == 0, path.name
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert min(widths) > 0
        for link in set(page.evaluate("[...document.links].map(link => link.href)")):
            name, _, anchor = link.removeprefix(site).partition("#")
            assert (directory / name).is_file(), link
            assert not anchor or f'id="{anchor}"' in (directory / name).read_text(), link


def test_the_first_screen_has_the_three_answers(visit, root, served):
    page = visit(served, next((root / SUB_PATH).glob("machine-style*")).name)
    questions = page.locator(".answers h2").all()
    assert len(questions) == 3
    assert all(each.bounding_box()["y"] < DESKTOP["height"] - 50 for each in questions)


def test_hostile_text_stays_text(visit, root, served):
    page = visit(served, next((root / SUB_PATH).glob("machine-style*")).name)
    assert page.evaluate("document.scripts.length") == 0
    assert HOSTILE.replace("\x01", "?") in page.locator(".context").text_content()


def test_a_failure_in_the_matrix_leads_to_its_replay_command(visit, root, served):
    page = visit(served, next((root / SUB_PATH).glob("machine-style*")).name, PHONE)
    command = page.get_by_text("rnnbench conform --impl onnxruntime")
    assert not command.is_visible()
    page.locator(".matrix tr", has_text="onnxruntime").locator(".failed a").click()
    command.wait_for(state="visible", timeout=5000)
