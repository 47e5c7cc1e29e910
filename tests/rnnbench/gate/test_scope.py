from pathlib import Path

import pytest

from rnnbench.gate import imports, scope
from rnnbench.gate.sides import Side

PROJECT = Path(__file__).parents[3]


def side_with(tree, files):
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    return Side(tree.name, tree, tree, layout=None)


@pytest.mark.parametrize(
    ("name", "pattern", "matches"),
    [("impls/a/b.c", "impls", True), ("implsx", "impls", False), ("a/b.py", "*.py", True)],
)
def test_a_pattern_is_a_file_a_directory_or_a_glob(name, pattern, matches):
    assert bool(scope.matching([name], [pattern])) is matches


def test_the_suite_is_what_it_imports_on_either_side(tmp_path):
    start = "harness/rnnbench/conformance/__init__.py"
    behind = {
        start: "import rnnops.reference, rnnops.cpu.plan\ncall('rnnbench.far:run')",
        "harness/rnnbench/far.py": "def run():\n    from . import lazy",
        "harness/rnnbench/lazy.py": "",
        "harness/rnnbench/conformance/tables/cases.toml": "",
        "impls/rnnops/reference.py": "from rnnops.cpu.shared import clip",
        "impls/rnnops/cpu/__init__.py": "",
        "impls/rnnops/cpu/shared.py": "",
        "impls/rnnops/only_in_head.py": "",
    }
    others = dict.fromkeys(["impls/rnnops/cpu/plan.py", "harness/rnnbench/unused.py"], "")
    base = side_with(tmp_path / "base", behind | others)
    head = side_with(tmp_path / "head", behind | others | {start: "import rnnops.only_in_head"})
    assert scope.changes_behind(imports.CONFORMANCE, [*behind, *others], base, head) == [*behind]


def test_this_projects_judges_rest_on_the_library_but_not_on_the_kernels():
    suite, gate = (imports.files_behind(PROJECT, e) for e in (imports.CONFORMANCE, imports.GATE))
    assert {"impls/rnnops/rnn.py", "harness/rnnbench/workers/wire.py"} <= suite
    timing = ("timing/in_worker.py", "gate/statistics.py", "gate/foreign_suite.py")
    assert {f"harness/rnnbench/{name}" for name in timing} <= gate - suite
    assert not scope.matching(gate, ["impls/rnnops/cpu/kernels", "impls/rnnops/cuda/kernels"])
