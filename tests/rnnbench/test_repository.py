import pytest

from rnnbench.gate.scope import changed_files
from rnnbench.gate.sides import run_builds
from support.user_repository import UserRepository


def test_the_sides_differ_in_just_what_was_changed(tmp_path):
    (tmp_path / "inner").mkdir()
    inner, outer = UserRepository(tmp_path / "inner"), UserRepository(tmp_path)
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", inner.root, "a lib")
    (outer.root / "link").symlink_to("nowhere")
    files = {".gitattributes": "* export-ignore", ".gitignore": "*.o", "gone": "", "tool": ""}
    commit = outer.commit(files)
    outer.write({"built.o": "", "n\N{LATIN SMALL LETTER E WITH ACUTE}w": "", "a lib/kernel.in": ""})
    (outer.root / "gone").unlink()
    (outer.root / "tool").chmod(0o755)
    with outer.sides(commit) as (base, head):
        changed = changed_files(base, head)
        assert (
            run_builds(dict.fromkeys([base, head], "test -n \"$(git submodule | grep '^ ')\""))
            == {}
        )
    assert changed == ["a lib/kernel.in", "gone", "n\N{LATIN SMALL LETTER E WITH ACUTE}w", "tool"]


@pytest.mark.parametrize("kind", ["whole", "shallow", "worktree", "in a hook"])
def test_a_build_can_ask_git_for_its_version_and_changes_nothing(tmp_path, monkeypatch, kind):
    user = UserRepository(tmp_path)
    user.git("tag", "v1.0", user.commit({"a": ""}))
    short = user.commit({"b": ""})[:7]
    if kind == "shallow":
        user.git("clone", "--depth=2", user.root.as_uri(), tmp_path / kind)
    elif kind == "worktree":
        user.git("worktree", "add", tmp_path / kind)
    elif kind == "in a hook":
        monkeypatch.setenv("GIT_DIR", str(user.root / ".git"))
        monkeypatch.setenv("GIT_INDEX_FILE", str(user.root / ".git/index"))
    if (tmp_path / kind).exists():
        user.root = tmp_path / kind
    user.write({"new": ""})

    def everything():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = everything()
    with user.sides("HEAD~") as sides:
        build = "git describe --tags --dirty >version && git log && git tag mine && git rm -f a"
        assert run_builds(dict.fromkeys(sides, build)) == {}
        versions = [(side.tree / "version").read_text() for side in sides]
    assert versions == ["v1.0\n", f"v1.0-1-g{short}-dirty\n"]
    assert everything() == before


def test_a_submodule_that_is_not_checked_out_can_be_fetched_and_counts_if_it_moved(tmp_path):
    (tmp_path / "inner").mkdir()
    inner, outer = UserRepository(tmp_path / "inner"), UserRepository(tmp_path)
    local = ("-c", "protocol.file.allow=always")
    outer.git(*local, "submodule", "add", inner.root, "lib")
    commit = outer.commit({})
    outer.git("-C", "lib", *local, "pull", inner.root, inner.commit({"later": ""}))
    outer.commit({})
    outer.git("submodule", "deinit", "lib")
    with outer.sides(commit) as (base, head):
        assert changed_files(base, head) == ["lib"]
        fetch = f"git diff --quiet HEAD && git {' '.join(local)} submodule update --init"
        assert run_builds(dict.fromkeys([base, head], fetch)) == {}
        assert [(side.tree / "lib/later").exists() for side in (base, head)] == [False, True]
