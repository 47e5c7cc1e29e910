import json
import shutil
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rnnbench import results
from rnnbench.commands.report import report
from rnnbench.report import archive, many_files
from rnnbench.report.site import require_site, write_pages
from rnnops import InputError
from support.pages import HOSTILE, Page
from support.sample_runs import at_commit, full_run, renamed, run_of, timed

SITE, RUNS = Path("site"), Path("runs")
OWN = {"index.html", "results.json", "timings.csv", "conformance.csv", "history.csv"}


@pytest.fixture(autouse=True)
def _in_a_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    SITE.mkdir()


def saved(number, cpu="Some CPU", name=None):
    run = at_commit(run_of(timed("native", "a", 1 + number / 99), timed("torch", "a", 2)), number)
    path = Path(name or RUNS / cpu / f"{number}.json")
    results.save(path, [replace(run, machine=replace(run.machine, cpu=cpu))])
    return path


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_a_directory_is_searched_and_each_machine_has_a_page(capsys):
    first, *_ = saved(0), saved(1), saved(1, "Another CPU")
    (RUNS / "nox.json").write_text("{}")
    (RUNS / ".cache").mkdir()
    (RUNS / ".cache" / "half.json").write_text("{")
    report([RUNS, first], SITE)
    assert "passed over runs/nox.json" in capsys.readouterr().err
    assert len(results.load(SITE / "results.json")) == 3
    links = {
        link.partition("#")[0] for link in Page((SITE / "index.html").read_text()).values("href")
    }
    assert links - {"", "data:,"} == contents(SITE).keys() - {"index.html"}
    assert len(contents(SITE).keys() - OWN) == 2


def test_only_its_own_stale_pages_are_removed():
    report([saved(0), saved(0, "Another CPU")], SITE)
    shutil.copy(next(SITE.glob("machine-another*")), SITE / "machine-kept.html")
    for name in ("machine-mine.html", "notes.txt"):
        (SITE / name).write_text("mine")
    write_pages(SITE, [full_run()])
    assert contents(SITE).keys() == OWN | {"machine-kept.html", "machine-mine.html", "notes.txt"}


@pytest.mark.parametrize("name", sorted(OWN))
@pytest.mark.parametrize("text", ["mine", "{}"])
def test_a_users_file_of_the_same_name_is_never_replaced(name, text):
    (SITE / name).write_text(text)
    for attempt in (lambda: require_site(SITE), lambda: report([saved(0)], SITE)):
        with pytest.raises(InputError, match=f"site/{name} is not rnnbench's"):
            attempt()
    assert contents(SITE) == {name: text.encode()}


def test_a_results_file_in_the_way_must_be_an_input():
    there = saved(0, name=SITE / "results.json")
    with pytest.raises(InputError, match="may be the only copy"):
        report([saved(1)], SITE)
    report([there, RUNS], SITE)
    assert len(results.load(there)) == 2


def test_the_results_of_a_run_are_not_lost_under_a_report():
    (SITE / "index.html").write_text("<!doctype html>\n<title>rnnbench: Passed</title>")
    saved(0, name=SITE / "results.json")
    with pytest.raises(InputError, match="may be the only copy"):
        report([saved(1)], SITE)
    report([SITE, RUNS], SITE)
    assert contents(SITE).keys() == OWN
    with pytest.raises(InputError, match="may be the only copy"):
        report([RUNS], SITE)


def test_a_report_of_other_files_is_replaced():
    report([saved(0)], SITE)
    report([saved(1)], SITE)
    assert len(results.load(SITE / "results.json")) == 1


def test_a_withdrawn_run_does_not_come_back_from_the_site_unasked():
    withdrawn, site = saved(0), RUNS / "site"
    saved(1)
    for _ in range(2):
        report([RUNS], site)
    withdrawn.unlink()
    with pytest.raises(InputError, match="1 run that no other input has"):
        report([RUNS], site)
    report([RUNS, site], site)
    assert len(results.load(site / "results.json")) == 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"rnnbench": {"form', "is damaged"),
        (json.dumps({"rnnbench": {"format": 99}}), "has format 99, from a later rnnbench"),
    ],
)
@pytest.mark.parametrize("processes", [1, 2])
def test_a_bad_file_is_named_and_nothing_is_written(text, cause, processes, monkeypatch):
    monkeypatch.setattr(many_files, "_BYTES_PER_PROCESS", 1)
    monkeypatch.setattr(many_files, "available_cpus", lambda: processes)
    saved(0)
    (RUNS / "bad.json").write_text(text)
    with pytest.raises(InputError, match=f"runs/bad.json {cause}"):
        report([RUNS], SITE)
    assert not contents(SITE)


def test_inputs_without_results_are_refused():
    Path("other.json").write_text("{}")
    for path, cause in [("site", "no results file"), ("other.json", "no rnnbench"), ("x", "read")]:
        with pytest.raises(InputError, match=cause):
            report([Path(path)], SITE)


def test_a_long_history_is_all_in_the_trends_and_its_page_stays_light(monkeypatch, capsys):
    monkeypatch.setattr(archive, "MOST_BYTES_MERGED", 0)
    monkeypatch.setattr(many_files, "_BYTES_PER_PROCESS", 1)
    for number in range(250):
        saved(number)
    report([RUNS], SITE)
    assert "holds the newest 2 of 250 runs" in capsys.readouterr().out
    assert len((SITE / "history.csv").read_text().splitlines()) == 251
    assert len(archive.read([SITE]).sources) == 250
    assert (SITE / "index.html").stat().st_size < 80_000


def test_a_site_that_outgrows_its_file_keeps_every_run(monkeypatch):
    report([saved(number) for number in range(3)], SITE)
    shutil.rmtree(RUNS)
    monkeypatch.setattr(archive, "MOST_BYTES_MERGED", 0)
    report([SITE / "results.json", saved(3)], SITE)
    report([SITE / "results.json"], Path("next"))
    assert len(results.load(Path("next/results.json"))) == 2
    assert len(archive.read([Path("next")]).sources) == 4
    report([RUNS], Path("next"))
    assert len(archive.read([Path("next")]).sources) == 1


def test_the_headline_has_its_own_ground_and_is_the_same_each_time():
    results.save(RUNS / "odd.json", [renamed(full_run(), HOSTILE)])
    saved(0), saved(0, "Another CPU")
    images = []
    for _ in range(2):
        report([RUNS], SITE, Path("headline.svg"))
        images.append(Path("headline.svg").read_text())
    assert images[0] == images[1]
    assert "fill: #ffffff" in images[0]
    assert not any("script" in each.tag for each in ElementTree.fromstring(images[0]).iter())


def test_a_headline_needs_a_peer_and_an_svg_file():
    results.save(RUNS / "alone.json", [run_of(timed("native", "a", 1))])
    for name, cause in [
        ("h.svg", "nothing was timed beside a peer"),
        ("README.md", "ends in .svg"),
    ]:
        with pytest.raises(InputError, match=cause):
            report([RUNS], SITE, Path(name))
