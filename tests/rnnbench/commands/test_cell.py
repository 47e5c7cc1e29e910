"""`--cell`, as a user meets it in each command."""

import re
import shlex

import numpy as np
import pytest

from rnnbench import results
from rnnbench.report.findings import replay
from rnnbench.results.records import Loss, Verdict
from support.user_repository import UserRepository

CELL = """
import rnnops
from rnnops.math import sigmoid, tanh

class Mine(rnnops.Cell):
    gates = ("f", "g")
    vectors = ("leak",)

    def step(self, a, u, state, vectors):
        return {"h": sigmoid(a.f + u.f + vectors.leak) * state.h + tanh(a.g + u.g)}
"""
REARRANGED = CELL.replace("+ tanh(a.g + u.g)", "- tanh(-(a.g + u.g))")
OTHER = CELL.replace("+ tanh", "+ 0.5 * tanh")

KERNEL = """
from dataclasses import replace
from rnnops.reference import REFERENCE

class Kernel:
    name = "kernel"

    def unsupported(self, rnn, precision):
        return None

    def prepare(self, rnn, precision, threads):
        weights = [[replace(w, vectors=SCALE * w.vectors) for w in each] for each in rnn.weights]
        return REFERENCE.prepare(replace(rnn, weights=weights), precision, threads)
"""
RIGHT, WRONG = (KERNEL.replace("SCALE", scale) for scale in "10")

SHAPE = "mine-t3-n2-i3-h4"
SETTINGS = f"""
[tool.rnnbench]
cell = "cell:Mine"
impl = "reference"
max-size = 150
shape = "{SHAPE}"

[tool.rnnbench.gate]
floor = 300
error-rate = 20
"""


@pytest.fixture
def repository(tmp_path):
    repository = UserRepository(tmp_path)
    (repository.root / "kernel.in").unlink()
    repository.commit({"pyproject.toml": SETTINGS, "cell.py": CELL})
    return repository


def test_a_wrong_kernel_is_diagnosed_saved_and_replayed(repository):
    repository.write({"kernel.py": WRONG, "pyproject.toml": ""})
    options = "--cell cell:Mine --impl kernel:Kernel --max-size 2000 --save saved"
    done = repository.run("rnnbench", "conform", *options.split())
    assert done.returncode == 1
    assert "cause: the vector leak has no effect" in done.stdout
    command = shlex.split(re.search("shrunk: (.*)", done.stdout)[1])
    assert repository.run(*command).returncode == 1
    with np.load(repository.root / "saved" / f"{command[-1]}.npz") as saved:
        assert {"vectors[0][0]", "expected_y"} <= {*saved}


def test_a_run_checks_times_and_reports_the_cell(repository):
    quickly = "--processes 1 --seconds 0 --threads 1 --shape Mine-t1n2h4-heads2-noih --out site"
    done = repository.run("rnnbench", "run", *quickly.split())
    assert done.returncode == 0, done.stdout + done.stderr
    (run,) = results.load(repository.root / "site" / "results.json")
    assert {each.features[0] for each in run.conformance} == {"mine"}
    (timed,) = run.measurements
    assert timed.samples
    assert "--cell cell:Mine --shape mine-t1-n2-h4-heads2-noih" in replay(timed, run)


def test_the_same_equations_in_another_form_are_flagged_and_timed(repository):
    repository.write({"cell.py": REARRANGED})
    done = repository.gate()
    assert done.returncode == 0, done.stdout
    record = repository.record()
    assert record.suite_changes == ("the definition of cell:Mine",)
    assert [(each.token, each.verdict) for each in record.comparisons] == [(SHAPE, Verdict.SAME)]


def test_other_equations_fail_bases_suite_until_that_is_accepted(repository):
    repository.write({"cell.py": OTHER})
    assert repository.gate().returncode == 1
    assert {each.loss for each in repository.record().regressions} == {Loss.SUITE}
    assert repository.gate("--accept", "suite a smaller candidate").returncode == 0


def test_a_new_definition_does_not_make_a_new_fault_an_old_one(repository):
    repository.commit({"kernel.py": RIGHT})
    repository.write({"cell.py": OTHER, "kernel.py": WRONG})
    assert repository.gate("--impl", "kernel:Kernel", "--accept", "suite new").returncode == 1
    record = repository.record()
    assert not record.old_failures
    assert SHAPE in {each.token for each in record.regressions if each.loss is Loss.WRONG}


def test_a_cell_that_base_lacks_need_only_be_right(repository):
    repository.commit({"pyproject.toml": "", "cell.py": ""})
    repository.write({"pyproject.toml": SETTINGS, "cell.py": CELL})
    done = repository.gate()
    assert (done.returncode, repository.record().first) == (0, True), done.stdout
