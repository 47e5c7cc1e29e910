"""action.yml and ci/action, on shallow clones of a scratch repository.

ci/package has the test that really installs.
"""

import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

pytest.importorskip("yaml")

from rnnbench.exit_codes import ExitCode
from rnnbench.repository import Repository
from rnnops import InputError
from support.action_steps import ACTION, REFERENCE, ROOT, run_action
from support.user_repository import GRU, UserRepository, kernel

NO_COMMIT = "0" * 40
INSTALLED = {"install": {"python": sys.executable}}


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "ci/action")
    return lambda name: SimpleNamespace(**runpy.run_path(str(ROOT / f"ci/action/{name}.py")))


class Host(UserRepository):
    """A branch of two commits, a main that has moved on, and the merge that GitHub makes."""

    def __init__(self, parent, files=()):
        super().__init__(parent)
        self.workspace = parent / "work space"
        self.fork = self.git("rev-parse", "HEAD")
        self.git("tag", "v1")
        self.git("switch", "--create", "topic")
        self.first, self.tip = self.commit(dict(files)), self.commit({})
        self.git("switch", "main")
        self.main = self.commit({"NOTES.md": "Later"})
        self.git("switch", "--detach")
        self.git("merge", "--no-ff", "--no-edit", "topic")
        self.merge = self.git("rev-parse", "HEAD")
        self.git("update-ref", "refs/pull/1/merge", "HEAD")
        pull = {"head": {"sha": self.tip}, "base": {"sha": self.fork}}
        self.pull_request = "pull_request", {"pull_request": pull}

    def check_out(self, commit):
        """As actions/checkout does by default."""
        self.git("init", self.workspace)
        self.git("-C", self.workspace, "remote", "add", "origin", self.root.as_uri())
        self.git("-C", self.workspace, "fetch", "--no-tags", "--depth=1", "origin", commit)
        self.git("-C", self.workspace, "checkout", "--detach", commit)
        return Repository(self.workspace)

    def push(self, branch, before, after):
        event = {"ref": f"refs/heads/{branch}", "before": before, "after": after}
        return "push", event | {"repository": {"default_branch": "main"}}

    def run_action(self, inputs, stand_ins=INSTALLED, **variables):
        self.check_out(self.merge)
        environment = self.environment | variables
        return run_action(
            self.workspace, self.scratch, inputs, environment, self.pull_request, stand_ins
        )


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def test_a_wrong_kernel_fails_with_the_gates_code_and_its_report_is_uploaded(tmp_path):
    host = Host(tmp_path, {"kernel.in": kernel(wrong="gru")})
    job = host.run_action({"impl": "kernel:Kernel", "args": "--max-size 30"})
    report = Path(job.outputs.pop("report"))
    assert job.outputs == {"verdict": "wrong", "exit-code": "1", "base": host.main}, job.log
    assert job.status == 1
    assert job.page.startswith("# Failed: results are worse")
    assert job.page == (report / "summary.md").read_text()
    assert job.used == {"upload": {"name": report.name, "path": str(report)}}


def test_a_new_kernel_in_a_subdirectory_passes_and_its_inputs_stay_text(tmp_path):
    host = Host(tmp_path, {"sub dir/mine.in": kernel()})
    inputs = {
        "working-directory": "sub dir",
        "impl": "mine:Kernel",
        "build": "cp mine.in mine.py",
        "args": f"--shape {GRU} --max-size 100\n--machine '$(id) $HOME'",
        "artifact-name": "mine",
    }
    job = host.run_action(inputs)
    assert (job.status, job.outputs["verdict"], job.outputs["exit-code"]) == (0, "passed", "0")
    assert job.page.startswith("# Passed")
    assert "$(id) $HOME" in Path(job.outputs["report"], "gate.json").read_text()
    assert job.used["upload"]["name"] == "mine"


@pytest.mark.parametrize(
    ("args", "code", "verdict", "said"),
    [
        ("--help", 4, "broken", "Usage"),
        ("--floor=0", 2, "usage", "--floor"),
        ("--out=elsewhere", 2, "usage", "the input `args` has --out"),
        ("--accept 'floor", 2, "usage", "the input `args` cannot be split"),
    ],
)
def test_a_gate_that_judged_nothing_never_passes(host, args, code, verdict, said):
    job = host.run_action({"args": args})
    assert (job.status, job.outputs["verdict"], job.outputs["report"]) == (code, verdict, "")
    assert "the gate gave no verdict" in job.page
    assert said in job.log
    assert not job.used


def test_a_crash_is_no_verdict_and_the_page_never_says_otherwise(script, tmp_path):
    gate = script("gate")
    (tmp_path / "gate.json").write_text("{")
    assert {gate.verdict_of(status, tmp_path) for status in (0, 1, 3, -9)} == {ExitCode.BROKEN}
    (tmp_path / "summary.md").write_text("# Passed (interrupted)\n")
    assert gate.page_of(ExitCode.BROKEN, tmp_path).startswith(b"# Broken")


def test_a_summary_that_github_would_drop_keeps_its_verdict(script, tmp_path):
    (tmp_path / "summary.md").write_text("# Failed: slower\n\n" + "é" * 2**19)
    page = script("gate").page_of(ExitCode.SLOWER, tmp_path)
    assert page.startswith(b"# Failed: slower\n")
    assert len(page) < 1000


@pytest.mark.parametrize(
    ("checked_out", "named", "event", "expected"),
    [
        ("merge", "", lambda h: h.pull_request, "main"),
        ("tip", "", lambda h: h.pull_request, "fork"),
        ("tip", "", lambda h: h.push("topic", h.first, h.tip), "first"),
        ("tip", "", lambda h: h.push("topic", NO_COMMIT, h.tip), "fork"),
        ("tip", "", lambda h: h.push("topic", h.merge, h.tip), "merge"),  # forced: on no branch
        ("merge", "", lambda h: merge_group(h.main, h.merge), "main"),
        ("tip", "main", lambda h: ("schedule", {}), "main"),
        ("merge", "v1", lambda h: h.pull_request, "fork"),
        ("tip", "HEAD~1", lambda h: h.pull_request, "first"),
    ],
)
def test_base_is_found_and_fetched(script, host, checked_out, named, event, expected):
    clone = host.check_out(getattr(host, checked_out))
    assert script("base").find_base(clone, named, *event(host)) == getattr(host, expected)
    assert clone.git("describe", "--tags").startswith("v1-")


def merge_group(base, head):
    return "merge_group", {"merge_group": {"base_sha": base, "head_sha": head}}


@pytest.mark.parametrize(
    ("named", "event", "said"),
    [
        ("", lambda h: h.pull_request, "would not judge the change"),  # as pull_request_target's
        ("", lambda h: h.push("topic", h.first, h.tip), "would not judge the change"),
        ("", lambda h: merge_group(h.main, h.merge), "would not judge the change"),
        ("", lambda h: h.push("main", NO_COMMIT, h.main), "the first push to main"),
        ("", lambda h: ("schedule", {}), "a schedule event does not say what has changed"),
        ("mian", lambda h: h.pull_request, "base is 'mian', which is not in the checkout"),
        ("--all", lambda h: h.pull_request, "base is '--all', which is not in the checkout"),
    ],
)
def test_a_base_is_never_guessed(script, host, named, event, said):
    with pytest.raises(InputError, match=said):
        script("base").find_base(host.check_out(host.main), named, *event(host))


def test_only_a_shallow_clone_needs_its_remote(script, host):
    clone, find_base = host.check_out(host.merge), script("base").find_base
    clone.git("remote", "set-url", "origin", str(host.scratch))
    with pytest.raises(InputError, match="fetch-depth: 0"):
        find_base(clone, "", *host.pull_request)
    clone.git("fetch", "--unshallow", host.root.as_uri(), "main")
    assert find_base(clone, "", *host.pull_request) == host.main


@pytest.mark.parametrize("named", ["", "python3"])
def test_an_old_python_is_replaced_unless_it_was_asked_for(host, tmp_path, named):
    aged = "import sys; sys.version_info = (3, 10); exec(sys.argv[2])"
    (tmp_path / "python3").write_text(f'#!/bin/sh\nexec "{sys.executable}" -c "{aged}" "$@"')
    (tmp_path / "python3").chmod(0o755)
    job = host.run_action(
        {"python": named, "extras": "torch, onnxrumtime"},
        {"fresh-python": {"python-path": sys.executable}},
        PATH=f"{tmp_path}:{host.environment['PATH']}",
    )
    assert (job.status, job.outputs["verdict"]) == (2, "")
    assert list(job.used) == ["fresh-python"] * (not named)
    assert ("not Python 3.11" if named else "`extras` has 'onnxrumtime'; expected") in job.log


def test_only_its_own_repository_gets_an_editable_install(script, monkeypatch, tmp_path):
    arguments = script("install").pip_arguments
    monkeypatch.chdir(tmp_path)
    assert arguments("torch, onnx", "-r 'a b.txt'") == [f"{ROOT}[torch,onnx]", "-r", "a b.txt"]
    monkeypatch.chdir(ROOT)
    assert arguments("", "") == ["--editable", str(ROOT)]


def test_every_input_reaches_a_script_as_text():
    mentioned = {each for each in REFERENCE.findall(str(ACTION["runs"])) if "inputs." in each}
    assert mentioned == {f"inputs.{name}" for name in ACTION["inputs"]}
    for step in (each for each in ACTION["runs"]["steps"] if "run" in each):
        assert "${{" not in step["run"]
        source = (ROOT / re.search(r"ci/action/[\w.-]+", step["run"])[0]).read_text()
        words = {f"INPUT_{each.upper()}" for each in re.findall(r'_words\("(\w+)"\)', source)}
        read = words | set(re.findall(r"INPUT_[A-Z]+", source))
        assert read == {name for name in step["env"] if name.startswith("INPUT_")}
        for name in read:
            assert step["env"][name] == f"${{{{ inputs.{name.removeprefix('INPUT_').lower()} }}}}"


def test_the_outputs_description_names_every_verdict():
    named = set(re.findall(r"\w+", ACTION["outputs"]["verdict"]["description"]))
    assert {"passed", *(code.name.lower() for code in ExitCode if code)} <= named
