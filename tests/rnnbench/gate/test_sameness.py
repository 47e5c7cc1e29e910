"""Shell commands stand in for a build and for running the kernel."""

import time

import pytest

from rnnbench.gate.sameness import runs_the_same
from rnnbench.gate.scope import changed_files
from rnnbench.gate.sides import run_builds
from rnnbench.gate.usage import Usage, watching
from rnnops import cache
from support.user_repository import UserRepository

BASE = {"k.c": "code\n", "table": "1", "test.py": "", "run": "cat k.o table; test -e slow; true"}
STRIP = "grep -v comment k.c >k.o"


@pytest.mark.parametrize(
    ("change", "build", "sources", "same"),
    [
        ({"k.c": "code\ncomment\n"}, STRIP, ["k.c"], True),
        ({"k.c": "code\ncomment\n"}, f"{STRIP}; pwd >>k.o", [], True),
        ({"test.py": "new", "added.py": ""}, f"{STRIP}; echo $$ >>k.o", [], True),
        ({"k.c": "other\n"}, STRIP, [], False),
        ({"k.c": "other\n"}, "mv k.c k.o", [], False),
        ({"table": "2"}, STRIP, ["k.c"], False),
        ({"slow": ""}, STRIP, [], False),
        ({"test.py": "new"}, STRIP, ["*.py"], False),
    ],
)
def test_only_what_is_run_counts(tmp_path, change, build, sources, same):
    user = UserRepository(tmp_path)
    user.commit(BASE)
    user.write(change)
    with user.sides() as sides:
        changed = changed_files(*sides)
        builds, runs = ({side: Usage() for side in sides} for _ in range(2))
        for usages, command in ((builds, build), (runs, "sh run")):
            with watching(usages, ()):
                assert run_builds(dict.fromkeys(sides, command)) == {}
        assert runs_the_same(changed, sources, builds, runs, True, time.time()) is same


@pytest.mark.parametrize(("binary", "same"), [(b"base's", True), (b"another", False)])
def test_rnnops_sources_count_only_through_what_they_compile_to(
    tmp_path, monkeypatch, binary, same
):
    monkeypatch.setenv("RNNOPS_CACHE", str(tmp_path / "cache"))
    user, header = UserRepository(tmp_path), "impls/rnnops/cpu/kernels/tile.h"
    user.commit({header: ""})
    user.write({header: "// a change"})
    libraries = (
        cache.cached_file("one.so", lambda path: path.write_bytes(b"base's")),
        cache.cached_file("two.so", lambda path: path.write_bytes(binary)),
    )
    with user.sides() as sides:
        runs = {side: Usage({header}, {each}) for side, each in zip(sides, libraries, strict=True)}
        assert runs_the_same([header], [], {}, runs, same_command=True, since=0) is same


def test_a_build_can_read_a_change_through_git(tmp_path):
    user = UserRepository(tmp_path)
    user.commit(BASE)
    user.commit({"k.c": "other\n"})
    with user.sides("HEAD~") as sides:
        builds = {side: Usage() for side in sides}
        with watching(builds, ()):
            assert run_builds(dict.fromkeys(sides, "git archive HEAD k.c | tar xO >k.o")) == {}
        runs = {side: Usage({"k.o"}) for side in sides}
        assert not runs_the_same(["k.c"], [], builds, runs, same_command=True, since=0)


@pytest.mark.parametrize(("binary", "same"), [("base's", True), ("another", False)])
def test_a_library_counts_though_it_is_built_outside_the_copy(tmp_path, binary, same):
    user = UserRepository(tmp_path)
    user.commit(BASE)
    user.write({"k.c": "other\n"})
    libraries = (tmp_path / "base.so", tmp_path / "head.so")
    for library, text in zip(libraries, ("base's", binary), strict=True):
        library.write_text(text)
    with user.sides() as sides:
        builds = {side: Usage({"k.c"}) for side in sides}
        runs = {side: Usage({"run"}, {each}) for side, each in zip(sides, libraries, strict=True)}
        assert runs_the_same(["k.c"], [], builds, runs, same_command=True, since=0) is same
