import csv
import io

import pytest

from rnnbench.report.archive import of_runs
from rnnbench.report.tables import tables
from rnnbench.text import without_controls
from support.sample_runs import full_run, renamed, run_of, timed


def read(run):
    found = tables(of_runs([run])).items()
    return {name: list(csv.DictReader(io.StringIO(text, newline=""))) for name, text in found}


def test_each_time_has_its_speedup_under_its_own_ceiling():
    seconds = {("native", 1): 3, ("native", 2): 2, ("torch", 1): 12, ("torch", 2): 6}
    run = run_of(*(timed(name, "a", each, threads) for (name, threads), each in seconds.items()))
    found = read(run)
    assert [(row["seconds"], row["speedup"]) for row in found["timings.csv"]] == [
        ("3", "4"),
        ("2", "3"),
        ("12", "1"),
        ("6", "1"),
    ]
    assert [row["speedup_low"] for row in found["history.csv"]] == ["3"]


@pytest.mark.parametrize("start", ["=", "+", "-", "@", "\t=", "\r=", " ="])
def test_no_cell_is_a_formula(start):
    text = f'{start}SUM(A1),"x"\nmore'
    for rows in read(renamed(full_run(), text)).values():
        assert all(None not in row and None not in row.values() for row in rows)
        cells = [cell for row in rows for cell in row.values()]
        assert f"'{without_controls(text)}" in cells
        assert not any(cell.startswith(start) for cell in cells)
