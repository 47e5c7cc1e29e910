import pytest

from rnnbench import results
from rnnbench.files import OutputFiles
from rnnbench.gate import outputs
from rnnbench.results.records import GateRecord
from rnnops import InputError
from support.sample_runs import run_of

RUNS = [run_of(gate=GateRecord("k", "c" * 40))]


def test_the_gates_own_files_are_replaced(tmp_path):
    outputs.write(outputs.clear(tmp_path), RUNS, OutputFiles())
    assert sorted(each.name for each in tmp_path.iterdir()) == sorted(outputs.NAMES)
    outputs.clear(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", outputs.NAMES)
def test_nobody_elses_is_deleted_or_overwritten(tmp_path, name):
    paths, written = outputs.clear(tmp_path), OutputFiles()
    if name == "gate.json":
        results.save(tmp_path / name, [run_of()])
    else:
        (tmp_path / name).write_text('<testsuites name="pytest"/>')
    theirs = (tmp_path / name).read_text()
    outputs.write(paths, RUNS, written)
    assert written.failed
    assert all(path.exists() for path in paths)
    with pytest.raises(InputError, match="was not written by the gate"):
        outputs.clear(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == [theirs]
