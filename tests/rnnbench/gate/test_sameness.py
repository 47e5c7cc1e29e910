"""Shell commands stand in for a build and for running the kernel."""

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
        assert runs_the_same(changed, sources, builds, runs, same_command=True) is same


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
        assert runs_the_same([header], [], {}, runs, same_command=True) is same
