"""A base that lacks the implementation is no way round the gate."""

import pytest

from rnnbench.gate.pair import Pair
from rnnbench.gate.request import Request
from rnnbench.gate.terms import settle
from rnnbench.repository import Repository
from rnnbench.timing.benchmark import Programme
from rnnops import BuildError
from support.user_repository import UserRepository, kernel


def base_of(user, before, after, build="", trailers=()):
    """With the options on the command line, so that base's settings say nothing."""
    user.git("rm", "pyproject.toml", "kernel.in")
    user.commit(before)
    for name in before:
        (user.root / name).unlink()
    user.write(after)
    request = Request("HEAD", ["mine:Kernel"], Programme([]), build=build)
    with user.sides() as (base, head):
        terms = settle(request, base, head, trailers)
        return Pair(Repository(user.root), base, head, terms).load("mine:Kernel")[0]


@pytest.mark.parametrize(
    ("before", "build", "cause"),
    [
        ({"mine.py": "import gone"}, "", "base does not build or load"),
        ({"old.py": kernel()}, "", "under another name in old.py"),
        ({"make": "false", "mine.in": kernel()}, "sh make", "base does not build: sh make"),
    ],
)
def test_a_broken_or_renamed_base_does_not_make_a_kernel_new(tmp_path, before, build, cause):
    files = {"make": "cp mine.in mine.py", "mine.in": kernel()}
    with pytest.raises(BuildError, match=cause):
        base_of(UserRepository(tmp_path), before, files if build else {"mine.py": kernel()}, build)


def test_a_trailer_vouches_that_it_is_new(tmp_path):
    before, after = {"old.py": kernel()}, {"mine.py": kernel()}
    assert base_of(UserRepository(tmp_path), before, after, trailers=["impl all new"]) is None


def test_a_base_that_needs_a_build_and_names_none_gets_heads(tmp_path):
    files = {"pyproject.toml": "[tool.rnnbench.gate]", "mine.in": kernel()}
    assert base_of(UserRepository(tmp_path), files, files, "cp mine.in mine.py").name == "base"


def test_a_kernel_that_gains_a_build_is_compared(tmp_path):
    before = {"mine.py": kernel()}
    assert (
        base_of(UserRepository(tmp_path), before, before | {"make": ""}, "sh make").name == "base"
    )
