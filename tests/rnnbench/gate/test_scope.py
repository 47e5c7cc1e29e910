import pytest

from rnnbench.gate import scope
from rnnbench.gate.run import WORKLOADS
from rnnbench.gate.sides import Side
from rnnbench.timing.workloads import SUITES, choose


@pytest.fixture
def side(tmp_path):
    for name in ("impls/rnnops/rnn.py", "harness/rnnbench/timing/workloads.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f'"{WORKLOADS[1]}"')
    return Side("head", tmp_path, tmp_path)


@pytest.mark.parametrize(
    ("changed", "impl", "sources", "touched"),
    [
        ("impls/rnnops/cells/cells.h", "native", [], True),
        ("pyproject.toml", "native", [], True),
        ("tests/test_a.py", "native", [], False),
        ("impls/rnnops/cuda/plan.py", "native", [], False),
        ("impls/rnnops/cuda/plan.py", "cuda", [], True),
        ("CMakeLists.txt", "mine:KERNEL", [], True),
        ("lib/README.md", "mine:KERNEL", [], False),
        ("CMakeLists.txt", "mine:KERNEL", ["./impls/"], False),
        ("impls/a/b.c", "mine:KERNEL", ["./impls/"], True),
        ("a/b.py", "mine:KERNEL", ["*.py"], True),
        ("README.md", "mine:KERNEL", ["."], True),
    ],
)
def test_what_an_implementation_is_made_from(side, changed, impl, sources, touched):
    assert scope.touches([changed], impl, sources, side) is touched


def test_a_built_in_workload_is_new_to_a_base_whose_table_lacks_it(side):
    workloads = [each for each in choose(SUITES) if each.token in WORKLOADS]
    assert scope.missing_from_table(side, workloads) == set(WORKLOADS[2:])


def test_a_change_that_eases_the_gate_is_flagged(side, tmp_path):
    head = Side("head", tmp_path / "head", tmp_path / "head")
    head.project.mkdir()
    (head.project / "pyproject.toml").write_text("[tool.rnnbench.gate]\nfloor = 90\nbudget = 9")
    changed = ["ci/known-failures/a.txt", "impls/rnnops/reference/bounds.py", "impls/rnnops/rnn.py"]
    assert scope.suite_changes(changed, None, side, head) == [*changed[:2], "pyproject.toml: floor"]
