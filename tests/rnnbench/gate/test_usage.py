"""Each way from a side to the working tree either leads to the side's own copy, or is refused."""

import os
import shlex
import subprocess
import sys

import pytest

from rnnbench.gate.sides import run_builds
from rnnbench.gate.usage import (
    Usage,
    require_built_apart,
    require_compiled_apart,
    require_no_installed_copy,
    watching,
)
from rnnops import BuildError
from support.user_repository import UserRepository

PYTHON = shlex.quote(sys.executable)
COMPILE = "mkdir -p lib && cc -shared -fPIC k.c -o lib/libk.so"
MAIN = "echo 'int k(); int main() {{ k(); }}'"
FINDER = """
import sys, importlib.util
class Finder:
    def find_spec(name, path, target=None):
        return importlib.util.spec_from_file_location(name, {path!r}) if name == "k" else None
sys.meta_path.append(Finder)
"""


def python(code):
    return f"{PYTHON} -c {shlex.quote(code)}"


def version(number):
    return {
        "k.c": f"int k(void) {{ return {number}; }}",
        "python/k.py": f"print({number})",
        "bin/k": f"#!/bin/sh\necho {number}",
    }


@pytest.fixture
def user(tmp_path):
    """Base says 1 and head says 2, and the working tree is built."""
    user = UserRepository(tmp_path)
    user.write(version(1) | {".gitignore": "lib"})
    (user.root / "bin/k").chmod(0o755)
    (user.root / "link.py").symlink_to(user.root / "python/k.py")
    user.commit({})
    user.write(version(2))
    subprocess.run(COMPILE, shell=True, cwd=user.root, check=True)
    (tmp_path / "alias").symlink_to(user.root)
    (tmp_path / "sitecustomize.py").write_text(FINDER.format(path=f"{user.root}/python/k.py"))
    return user


def said_by(user, command):
    with user.sides() as sides:
        suspects = [user.root / name for name in (*version(2), "lib/libk.so")]
        with watching({side: Usage() for side in sides}, suspects):
            assert run_builds(dict.fromkeys(sides, f"{COMPILE} && {command} >said")) == {}
        return [(side.tree / "said").read_text().strip() for side in sides]


@pytest.mark.parametrize(
    ("name", "value", "command"),
    [
        (
            "LD_LIBRARY_PATH",
            "{root}/lib",
            python("import ctypes as c; print(c.CDLL('libk.so').k())"),
        ),
        ("PATH", "{alias}/bin:" + os.environ["PATH"], "k"),
        ("PYTHONPATH", "{root}/python", python("import k")),
        ("PYTHONPATH", "{root}/..", python("import k")),  # an editable install's finder
        ("FLAGS", "-x -I{root}/bin -y", 'F=${FLAGS#-x -I}; "${F% -y}/k"'),
        ("UNUSED", "", f"{PYTHON} link.py"),
    ],
    ids=["libraries", "programs", "modules", "finder", "flags", "link"],
)
def test_inherited_paths_lead_to_each_sides_own_copy(user, monkeypatch, name, value, command):
    monkeypatch.setenv(name, value.format(root=user.root, alias=user.root.with_name("alias")))
    assert said_by(user, command) == ["1", "2"]


@pytest.mark.parametrize(
    ("command", "taken"),
    [
        (python("import ctypes; ctypes.CDLL('{alias}/lib/libk.so')"), "lib/libk.so"),
        (python("open('{root}/python/k.py').read()"), "python/k.py"),
        (MAIN + " | cc -xc - -Llib -lk -Wl,-rpath,'{root}/lib' && ./a.out", "lib/libk.so"),
        ("echo \"cat '{root}/k.c'\" >script && sh script", "k.c"),
    ],
    ids=["library", "file", "rpath", "file opened outside Python"],
)
def test_a_side_that_still_reaches_the_working_tree_is_refused(user, command, taken):
    command = command.format(root=user.root, alias=user.root.with_name("alias"))
    with pytest.raises(BuildError, match=f"base took {taken} from the working tree"):
        said_by(user, command)


def test_an_editor_may_open_the_working_tree_meanwhile(user):
    with user.sides() as sides, watching({side: Usage() for side in sides}, [user.root / "k.c"]):
        (user.root / "k.c").read_text()
        assert run_builds(dict.fromkeys(sides, COMPILE)) == {}


def test_an_installed_copy_may_not_stand_in_for_a_changed_file(user, tmp_path):
    with user.sides() as sides:
        usages = {
            side: Usage(logged={tmp_path / "__pycache__/k.cpython-311.pyc"}) for side in sides
        }
        (tmp_path / "k.py").write_text("another module of that name")
        require_no_installed_copy(usages, ["python/k.py"])
        (tmp_path / "k.py").write_text(version(1)["python/k.py"])
        with pytest.raises(BuildError, match=r"an installed copy of python/k\.py"):
            require_no_installed_copy(usages, ["python/k.py"])


def test_builds_may_not_write_their_code_to_one_place(tmp_path):
    (library := tmp_path / "libk.so").touch()
    usages, written = [Usage(logged={library})] * 2, library.stat().st_ctime
    require_built_apart(usages, written + 1, written + 2)
    with pytest.raises(BuildError, match=r"both sides run .*libk\.so"):
        require_built_apart(usages, written - 1, written + 1)


def test_a_kernel_that_compiles_itself_may_not_keep_one_library_for_both_sides(user, tmp_path):
    shared, older, newer = libraries = [tmp_path / f"{name}.so" for name in ("k", "old", "new")]
    for each in libraries:
        each.touch()
    with user.sides() as (base, head):
        by_content = {base: Usage({"k.c"}, {shared, older}), head: Usage({"k.c"}, {shared, newer})}
        require_compiled_apart(by_content, ["k.c"], since=0)
        by_name = {base: Usage({"k.c", "python/k.py"}, {shared}), head: Usage(set(), {shared})}
        require_compiled_apart(by_name, ["python/k.py"], since=0)
        require_compiled_apart(by_name, ["k.c"], since=shared.stat().st_ctime + 1)
        with pytest.raises(BuildError, match=r"both sides run .*k\.so.* k\.c differs"):
            require_compiled_apart(by_name, ["k.c"], since=0)


def test_each_side_has_its_own_place_for_pytorchs_extensions(user):
    before, after = said_by(user, "printenv TORCH_EXTENSIONS_DIR")
    assert before != after
