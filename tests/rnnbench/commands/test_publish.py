"""`rnnbench publish` in a user's repository, whose remote is a bare one beside it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from rnnbench import results
from rnnbench.publishing import BRANCH, DataBranch
from rnnbench.repository import Repository
from support.sample_runs import run_of, timed
from support.user_repository import UserRepository


def run_named(name, **fields):
    return replace(run_of(timed("native", "a", 1e-3)), id=name, **fields)


class Publisher(UserRepository):
    def __init__(self, parent):
        super().__init__(parent)
        self.bare = parent / "remote.git"
        self.git("init", "--bare", self.bare)
        self.git("remote", "add", "origin", self.bare)
        for key in [key for key in self.environment if key.endswith(("_NAME", "_EMAIL"))]:
            del self.environment[key]  # as in CI

    def file_of(self, *names, **fields):
        path = self.root.parent / f"{len(list(self.root.parent.iterdir()))}.json"
        results.save(path, [run_named(name, **fields) for name in names])
        return path

    def publish(self, *arguments):
        """Whatever happens, the user's work is as it was."""
        before = self.work()
        done = self.run(sys.executable, "-m", "rnnbench", "publish", *arguments)
        assert "Traceback" not in done.stderr
        assert self.work() == before
        return done

    def work(self):
        files, litter = self.state()
        kept = {p: v for p, v in files.items() if not {"objects", BRANCH} & {*p.parts}}
        return kept, litter

    def published(self, where):
        listing = self.run("git", "-C", where, "ls-tree", "--name-only", f"{BRANCH}:runs")
        return [name.removesuffix(".json") for name in listing.stdout.split()]


@pytest.fixture
def user(tmp_path):
    return Publisher(tmp_path)


def test_runs_are_added_once_and_stay_local_unless_pushed(user):
    user.write({"staged.txt": "a"})
    user.git("add", "staged.txt")
    user.write({"staged.txt": "b"})
    assert user.publish(user.file_of("one")).returncode == 0
    again = user.publish(user.file_of("one", "two"), "--out", user.out)
    assert again.stdout.startswith(f"Added 1 run to {BRANCH} (1 already there)\n")
    assert (user.published(user.root), user.git("ls-remote", "origin")) == (["one", "two"], "")
    assert user.git("rev-list", "--count", BRANCH) == "2"
    assert (user.out / "index.html").is_file()
    assert {run.id for run in results.load(user.out / "results.json")} == {"one", "two"}


def test_a_push_sends_only_the_data_branch(user):
    for _ in range(2):
        assert user.publish(user.file_of("one"), "--push", "origin").returncode == 0
    assert user.git("ls-remote", "origin").split()[1::2] == [f"refs/heads/{BRANCH}"]
    assert user.git("-C", user.bare, "rev-list", "--count", BRANCH) == "1"
    assert (user.published(user.bare), user.published(user.root)) == (["one"], [])


@pytest.mark.parametrize("where", ["clones", "one clone", "local"])
def test_publishers_at_once_lose_no_run(user, tmp_path, monkeypatch, where):
    """All have read the branch before any of them writes, so all but one must start again."""
    names, remote = list("abcdea"), None if where == "local" else str(user.bare)
    roots = [tmp_path / f"clone{n}" if where == "clones" else user.root for n in range(len(names))]
    for root in roots:
        user.git("init", root)
    barrier, waited, advance = threading.Barrier(len(names)), set(), DataBranch._advance

    def advance_together(self, old, new):
        if threading.get_ident() not in waited:
            waited.add(threading.get_ident())
            barrier.wait(60)
        advance(self, old, new)

    def add(root, name):
        return DataBranch(Repository(root), remote=remote).add([run_named(name)])[1]

    monkeypatch.setattr(DataBranch, "_advance", advance_together)
    with ThreadPoolExecutor(len(names)) as pool:
        assert sum(pool.map(add, roots, names)) >= 5
    place = remote or user.root
    assert user.published(place) == list("abcde")
    assert user.git("-C", place, "rev-list", "--count", BRANCH) == "5"


def test_two_commands_at_once_both_get_their_run_in(user):
    command = [sys.executable, "-m", "rnnbench", "publish", "--push", "origin"]
    started = [
        subprocess.Popen([*command, path], cwd=user.root, env=user.environment)
        for path in [user.file_of("a"), user.file_of("b")]
    ]
    assert [each.wait() for each in started] == [0, 0]
    assert user.published(user.bare) == ["a", "b"]


def test_a_whole_run_replaces_its_partial_self_and_never_the_reverse(user):
    branch = DataBranch(Repository(user.root))
    added = [branch.add([run_named("a", partial=each)])[1] for each in (True, False, True, False)]
    assert added == [1, 1, 0, 0]
    assert branch.add([run_named("a", command="another")])[1] == 0


def test_a_damaged_file_stops_everything_before_a_push(user):
    good, damaged = user.file_of("a"), user.file_of("b")
    damaged.write_bytes(damaged.read_bytes()[:-30])
    for bad, phrase in ((damaged, f"{damaged} is damaged"), (user.file_of("../x"), "'../x'")):
        done = user.publish(good, bad, "--push", "origin")
        assert (done.returncode, user.git("ls-remote", "origin")) == (2, "")
        assert phrase in done.stderr


def test_a_damaged_file_on_the_branch_is_named_and_the_new_run_is_kept(user):
    user.git("config", "user.name", "test")
    user.git("config", "user.email", "test@example.invalid")
    user.commit({"runs/old.json": "{"})
    user.git("branch", BRANCH)
    done = user.publish(user.file_of("new"), "--out", user.out)
    assert (done.returncode, user.published(user.root)) == (2, ["new", "old"])
    assert f"{BRANCH}: runs/old.json is damaged" in done.stderr


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--branch", "main"], "main is checked out"),
        (["--branch", "main", "--push", "origin"], "holds other files, and no run"),
        (["--branch", "a..b"], "which git does not allow"),
        (["--push", ""], "--push is empty"),
    ],
)
def test_a_branch_of_code_is_never_written_to(user, options, phrase):
    user.git("push", "origin", "main")
    before = user.git("ls-remote", "origin")
    done = user.publish(user.file_of("a"), *options)
    assert (done.returncode, user.git("ls-remote", "origin")) == (2, before)
    assert phrase in done.stderr


def test_a_refused_push_is_an_error_that_gives_the_reason(user):
    hook = user.bare / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho 'this branch is protected'; exit 1")
    hook.chmod(0o755)
    done = user.publish(user.file_of("a"), "--push", "origin")
    assert done.returncode == 4
    assert "this branch is protected" in done.stderr


class AsksForAPassword(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(401)
        self.send_header("WWW-Authenticate", "Basic")
        self.end_headers()


def test_a_token_in_the_url_is_never_shown(user):
    user.environment |= {"GIT_TERMINAL_PROMPT": "0", "no_proxy": "*", "RNNBENCH_TRACEBACK": "1"}
    with HTTPServer(("127.0.0.1", 0), AsksForAPassword) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://s3cret@127.0.0.1:{server.server_port}/a.git"
        assert "s3cret" in user.run("git", "ls-remote", url).stderr
        command = [sys.executable, "-m", "rnnbench", "publish", user.file_of("a"), "--push", url]
        failed = user.run(*command)
        server.shutdown()
    user.git("config", f"url.{user.bare}.insteadOf", url)
    passed = user.run(*command)
    assert (failed.returncode, passed.returncode) == (4, 0)
    for said in (each.stdout + each.stderr for each in (failed, passed)):
        assert "s3cret" not in said
        assert "http://***@127.0.0.1" in said
