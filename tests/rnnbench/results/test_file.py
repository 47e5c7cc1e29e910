import getpass
import gzip
import json
import platform
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from rnnbench import results
from rnnbench.exit_codes import ExitCode
from rnnbench.results.outcomes import Outcome
from rnnops import InputError
from support.sample_runs import full_run, run_of, untimed

# Written by release 0.1.0 from full_run(). Never write it again: every release must read it.
FORMAT_1 = Path(__file__).with_name("format-1.json")
FIRST_RUN = replace(full_run(), machine=replace(full_run().machine, processor=None))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "results.json"


def altered(path, change):
    document = json.loads(FORMAT_1.read_text())
    change(document["rnnbench"])
    path.write_text(json.dumps(document))
    return path


def test_a_run_comes_back_as_it_was_saved(path):
    results.save(path, [full_run()])
    assert results.load(path) == (full_run(),)


def test_the_first_format_still_opens():
    assert results.load(FORMAT_1) == (FIRST_RUN,)


def is_within(old, new):
    """Whether each stored value is there still. A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and is_within(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_within, old, new))
    return old == new


@pytest.mark.parametrize("release", ["0.2.0", "0.4.0"])
def test_a_real_run_of_an_earlier_release_opens_whole(release, path):
    stored = gzip.decompress(FORMAT_1.with_name(f"written-by-{release}.json.gz").read_bytes())
    path.write_bytes(stored)
    results.save(path, results.load(path))
    old, new = (json.loads(each)["rnnbench"]["runs"] for each in (stored, path.read_bytes()))
    assert old[0]["versions"]["rnnbench"] == release
    assert is_within(old, new)


def test_fields_that_a_later_release_adds_are_passed_over(path):
    altered(path, lambda section: section["runs"][0]["measurements"][0].update(watts=3))
    assert results.load(path) == (FIRST_RUN,)


def test_a_file_saved_again_by_an_editor_opens(path):
    text = json.dumps(json.loads(FORMAT_1.read_text()), indent=2).replace("\n", "\r\n")
    path.write_bytes(text.encode("utf-8-sig"))
    assert results.load(path) == (FIRST_RUN,)


def first_measurement(**fields):
    return lambda section: section["runs"][0]["measurements"][0].update(fields)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda section: section.update(format=2), "format 2, from a later rnnbench"),
        (lambda section: section.update(runs=[]), "holds no run"),
        (lambda section: section["runs"][0].pop("machine"), r"runs\[0\]: .* field `machine`"),
        (first_measurement(samples=[["fast"]]), r"samples\[0\]\[0\]: Expected `float`"),
        (first_measurement(samples=[[0]]), "positive times"),
        (first_measurement(error=-1), "out of range"),
        (first_measurement(margin=float("nan")), "the number NaN"),
        (lambda section: section["runs"][0].update(started="Monday"), "'Monday'"),
        (first_measurement(outcome="fine"), "outcome: Invalid enum value 'fine'"),
        (first_measurement(token="other"), "'other', which the run does not list"),
        (first_measurement(implementation="other"), "'other', which the run does not list"),
    ],
)
def test_damage_is_named(path, change, cause):
    with pytest.raises(InputError, match=cause) as caught:
        results.load(altered(path, change))
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("content", [b"", b'{"rnnbench": {"form', b"\xff\x00", b"[]", b"[" * 10**5])
def test_other_files_are_refused(path, content):
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"damaged|no rnnbench section"):
        results.load(path)


def test_nothing_names_the_host_the_user_or_their_home(path, monkeypatch):
    monkeypatch.setenv("HOME", "/home/someone")
    host, user = platform.node(), getpass.getuser()
    message = f"{user}@{host}: -I/home/someone/include, {sys.prefix}/lib and {Path.cwd()}/k.py"
    failure = untimed("native", "a", Outcome.RAISED, message)
    fresh = results.start_run("bench", seed=0)
    run = run_of(failure, machine=fresh.machine, commit=fresh.commit, versions=fresh.versions)
    results.save(path, [run])
    saved = results.load(path)[0].measurements[0].message
    assert saved == "<user>@<host>: -I~/include, <python>/lib and ./k.py"
    assert json.loads(path.read_text())["machine_info"]["node"] == ""


def test_merging_keeps_each_run_once_and_the_worst_verdict(path):
    later = replace(full_run(), id="c", started="2028-01-01", exit_code=ExitCode.WRONG)
    merged = results.merge([later, full_run(), later])
    assert merged == (full_run(), later)
    results.save(path, merged)
    assert json.loads(path.read_text())["rnnbench"]["exit_code"] == 1


def test_a_finished_run_replaces_its_partial_copies():
    whole = full_run()
    early, late = (replace(whole, partial=True, conformance=whole.conformance[:n]) for n in (1, 3))
    assert results.merge([late, whole, early]) == (whole,)
    assert results.merge([late, early]) == (late,)


def test_whole_settings_stay_whole(path):
    results.save(path, [full_run()])
    assert repr(results.load(path)[0].settings) == "{'threads': 2, 'seed': 0, 'seconds': 0.3}"


@pytest.mark.parametrize("subject", ["Mend  <b>$x$</b> \u00e9", ""])
def test_a_run_records_the_subject_of_its_commit(tmp_path, monkeypatch, subject):
    monkeypatch.chdir(tmp_path)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "-q"], check=True)
    options = ["-q", "--allow-empty", "--allow-empty-message", "-m", subject]
    subprocess.run([*git, "commit", *options], check=True)
    assert results.start_run("bench").commit.subject == subject


def test_pytest_benchmark_reads_the_file(path):
    pytest.importorskip("pytest_benchmark")
    results.save(path, [full_run()])
    command = [sys.executable, "-m", "pytest_benchmark", "compare", path, "--time-unit=ms"]
    table = subprocess.run(command, capture_output=True, text=True, check=True, cwd=path.parent)
    (line,) = (each for each in table.stdout.splitlines() if "win-float32-onnxruntime-2t" in each)
    assert "4.0000" in line
