from rnnbench.gate.scope import changed_files
from rnnbench.gate.sides import checked_out
from rnnbench.repository import Repository
from support.user_repository import UserRepository


def test_the_sides_differ_in_just_what_was_changed(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    inner, outer = UserRepository(tmp_path / "inner"), UserRepository(tmp_path)
    outer.git("-c", "protocol.file.allow=always", "submodule", "add", inner.root, "a lib")
    (outer.root / "link").symlink_to("nowhere")
    files = {".gitattributes": "* export-ignore", ".gitignore": "*.o", "gone": "", "tool": ""}
    commit = outer.commit(files)
    outer.write({"built.o": "", "n\N{LATIN SMALL LETTER E WITH ACUTE}w": "", "a lib/kernel.in": ""})
    (outer.root / "gone").unlink()
    (outer.root / "tool").chmod(0o755)
    monkeypatch.chdir(outer.root)
    with checked_out(Repository.around(outer.root), commit, ()) as (base, head):
        changed = changed_files(base, head)
    assert changed == ["a lib/kernel.in", "gone", "n\N{LATIN SMALL LETTER E WITH ACUTE}w", "tool"]
