import pytest

from rnnbench.gate import scope
from rnnbench.gate.run import WORKLOADS
from rnnbench.gate.sides import Side
from rnnbench.timing.workloads import SUITES, choose


@pytest.fixture
def side(tmp_path):
    for name in ("impls/rnnops/rnn.py", "harness/rnnbench/timing/workloads.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(f'"{WORKLOADS[0]}"')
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


def test_the_gates_workloads_are_in_the_table_and_new_to_a_base_without_them(side):
    workloads = [each for each in choose(SUITES) if each.token in WORKLOADS]
    assert scope.missing_from_table(side, workloads) == set(WORKLOADS[1:])
