"""The site in a real browser. `nox -s browser` sets CHROMIUM, and installs what drives it."""

import os
import re
import threading
from dataclasses import replace
from functools import cache, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from rnnbench import results
from rnnbench.commands.report import report
from rnnbench.exit_codes import ExitCode
from rnnbench.problems.tokens import read_token
from support.pages import HOSTILE
from support.sample_runs import (
    CRASHES,
    at_commit,
    full_run,
    gate_run,
    long_history,
    renamed,
    rich_run,
)

pytestmark = pytest.mark.skipif("CHROMIUM" not in os.environ, reason="`nox -s browser` runs these")

PUBLISHED = sorted((Path(__file__).parents[3] / "reports").glob("*.json"))
SUB_PATH = "some/project"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 360, "height": 740}
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"
OPEN_ALL = "document.querySelectorAll('details').forEach(each => each.open = true)"
PLACE = "card => [card.offsetLeft, card.offsetTop, card.offsetWidth]"
# For each row of each open table: whether the baseline and ours are wholly in view, side by side.
BASELINES_IN_VIEW = """[...document.querySelectorAll('td.baseline')].map(cell => {
  const boxes = [cell.closest('.scroll'), cell, cell.nextElementSibling]
  const [view, baseline, ours] = boxes.map(each => each.getBoundingClientRect())
  return view.left <= baseline.left + 1 && ours.right <= view.right + 1
})"""
# Each element's text colour, and the nearest ground behind it.
COLOURS = """[...new Set([...document.querySelectorAll('body *')]
  .filter(each => [...each.childNodes].some(node => node.nodeType == 3 && node.data.trim()))
  .map(each => {
    let behind = each
    while (getComputedStyle(behind).backgroundColor == 'rgba(0, 0, 0, 0)')
      behind = behind.parentElement
    return getComputedStyle(each).color + getComputedStyle(behind).backgroundColor
  }))]"""

at_both_widths = pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The published results, and a machine for each other kind of run."""
    root = tmp_path_factory.mktemp("served")
    runs = [renamed(at_commit(rich_run(n, 1 + n / 3), n), HOSTILE + "x" * 90) for n in range(3)]
    runs[-1] = replace(runs[-1], partial=True)
    kinds = {
        "failed": [
            at_commit(replace(full_run(), conformance=CRASHES, exit_code=ExitCode.BROKEN), 0)
        ],
        "partial": [at_commit(full_run(), 0, partial=True)],
        "gate": [at_commit(gate_run(), 0)],
        "history": long_history(250),
    }
    for name, own in kinds.items():
        runs += [replace(each, machine=replace(each.machine, cpu=name)) for each in own]
    results.save(root / "runs.json", runs)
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


@pytest.fixture
def page_of(visit, root, served):
    """Opens the page of the machine whose name starts so."""

    def page_of(machine, viewport=DESKTOP):
        return visit(served, next((root / SUB_PATH).glob(f"machine-{machine}*")).name, viewport)

    return page_of


@pytest.mark.parametrize(("scheme", "viewport"), [("http", DESKTOP), ("file", PHONE)])
def test_every_page_is_whole_and_fits(visit, root, served, scheme, viewport):
    directory = root / SUB_PATH
    site = served if scheme == "http" else f"{directory.as_uri()}/"
    pages, text_of = sorted(directory.glob("*.html")), cache(Path.read_text)
    titles, baselines = set(), []
    for path in pages:
        page = visit(site, path.name, viewport)
        titles.add(page.title())
        assert page.evaluate(OVERFLOW) == 0, path.name
        page.evaluate(OPEN_ALL)
        assert page.evaluate(OVERFLOW) == 0, path.name
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert all(widths)
        baselines += page.evaluate(BASELINES_IN_VIEW)
        assert all(baselines), path.name
        for link in set(page.evaluate("[...document.links].map(link => link.href)")):
            name, _, anchor = link.removeprefix(site).partition("#")
            assert (directory / name).is_file(), link
            assert not anchor or f'id="{anchor}"' in text_of(directory / name), link
    assert len(titles) == len(pages) >= 7
    assert len(baselines) > 100


@at_both_widths
@pytest.mark.parametrize(
    ("machine", "verdict"),
    [("amd", "Passed"), ("failed", "Broken"), ("partial", "Passed so far"), ("gate", "Wrong")],
)
def test_the_first_screen_says_what_is_tested_and_the_verdict(page_of, machine, verdict, viewport):
    page = page_of(machine, viewport)
    assert "CPU kernel (native)" in page.locator(".intro").inner_text()
    assert page.locator(".verdict").inner_text().startswith(verdict)
    wanted = [".verdict", ".right li:has-text('This covers')", ".fastest p", ".changed h2"]
    for each in wanted if viewport is DESKTOP else wanted[:1]:
        assert page.locator(each).first.bounding_box()["y"] < viewport["height"] - 30, each


def test_hostile_text_stays_text(page_of):
    page = page_of("style")
    assert page.evaluate("document.scripts.length") == 0
    assert HOSTILE.replace("\x01", "?") in page.locator(".context").text_content()


@at_both_widths
def test_each_number_in_the_matrix_leads_to_a_command_with_its_feature(page_of, viewport):
    page = page_of("failed", viewport)
    columns, numbers = page.locator(".feature a").all(), page.locator(".matrix tbody td a").all()
    assert len(numbers) == 8
    for column, number in zip(columns, numbers, strict=True):
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = false)")
        number.click()
        command = page.locator(":target pre")
        command.wait_for(state="visible", timeout=5000)
        assert column.inner_text() in read_token(command.inner_text().split()[-1]).features
    columns[-1].click()
    assert page.locator(":target + dd").inner_text() == "The input has no rows."


@at_both_widths
def test_opening_a_table_does_not_move_its_card(page_of, viewport):
    cards = page_of("style", viewport).locator(".grid > .card:has(details)").all()
    assert len(cards) > 6
    for card in cards:
        before = card.evaluate(PLACE)
        card.locator("details").evaluate("each => each.open = true")
        assert card.evaluate(PLACE) == before


def test_the_baseline_stays_in_view_while_a_table_scrolls(page_of):
    page = page_of("style", PHONE)
    page.evaluate(OPEN_ALL)
    view = page.locator("#board-0 .scroll")
    assert view.evaluate("each => (each.scrollLeft = each.scrollWidth, each.scrollLeft)") > 100
    for each in ("td.baseline", "tbody th div"):
        assert 0 <= view.locator(each).first.bounding_box()["x"] - view.bounding_box()["x"] < 20


@at_both_widths
def test_a_gates_table_and_a_long_history_can_be_read(page_of, viewport):
    slower = page_of("gate", viewport).locator("td.lost")
    box = slower.bounding_box()
    assert slower.inner_text().startswith("slower")
    assert box["x"] + box["width"] <= viewport["width"]
    page = page_of("history", viewport)
    assert page.locator(".breaks li").last.inner_text().endswith("from version 2.6 to 2.7.")
    assert "The last 30 of 250 runs" in page.locator("main").inner_text()


def test_each_download_shows_its_size(visit, root, served):
    names = visit(served, "index.html").locator("#data + dl dt").all_inner_texts()
    assert len(names) == 4
    for name, number, unit in map(str.split, names):
        size = float(number) * {"kB": 1e3, "MB": 1e6}[unit]
        assert size == pytest.approx((root / SUB_PATH / name).stat().st_size, rel=0.01)


def luminance(colour):
    """As WCAG defines it."""
    shares = (int(each) / 255 for each in re.findall(r"\d+", colour))
    linear = (
        each / 12.92 if each <= 0.04045 else ((each + 0.055) / 1.055) ** 2.4 for each in shares
    )
    return sum(weight * each for weight, each in zip((0.2126, 0.7152, 0.0722), linear, strict=True))


@pytest.mark.parametrize("theme", ["light", "dark"])
@pytest.mark.parametrize("machine", ["style", "failed"])
def test_all_text_stands_out_in_either_theme(page_of, machine, theme):
    page = page_of(machine)
    page.emulate_media(color_scheme=theme)
    ground = page.evaluate("getComputedStyle(document.body).backgroundColor")
    charts = page.evaluate("getComputedStyle(document.images[0]).filter")
    assert (luminance(ground) < 0.1) == ("invert" in charts) == (theme == "dark")
    for pair in page.evaluate(COLOURS):
        darker, lighter = sorted(map(luminance, re.findall(r"\(.*?\)", pair)))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair
