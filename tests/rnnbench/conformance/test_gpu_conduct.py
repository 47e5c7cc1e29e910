"""The suite gives a GPU kernel arrays that are on the device already, and so sees its conduct."""

import os
from pathlib import Path

import pytest

import support
from rnnbench.conformance import Outcome
from rnnbench.problems.tokens import Check
from rnnbench.workers.worker import Contestant, Worker

CASE = "lstm-t3n2i3h4-state-ragged"
SIZED = {"tiled": "lstm-t3n30i3h4-state", "soak": "vanilla-t1n1i3h4", "mask": f"{CASE}-l2-drop50"}
LEFT_OUT = (Check.RESTARTS, Check.GUARDED, Check.GUARDED_GRADIENTS, Check.SOAK_GRADIENTS)


@pytest.fixture(scope="module")
def judge():
    stand_in = Path(support.__path__[0], "stand_in")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(stand_in), prepend=os.pathsep)
        with Worker(Contestant("reference")) as worker:
            yield lambda *arguments: worker.call("support.gpu_kernels:judge_in_worker", *arguments)


@pytest.mark.parametrize("check", [each for each in Check if each not in LEFT_OUT])
def test_a_sound_kernel_passes_every_way_of_calling(judge, check):
    assert judge("SOUND", f"{SIZED.get(check.manner, CASE)}-{check}") == (Outcome.PASSED, "")


@pytest.mark.parametrize("check", ["strided", "grad.strided", "reweighted"])
def test_so_do_the_cuda_kernels(judge, check):
    assert judge("EMULATED", f"{CASE}-{check}") == (Outcome.PASSED, "")


@pytest.mark.parametrize(
    ("kernel", "check", "said"),
    [
        ("UpdatesItsState", "", "the call wrote to h0"),
        ("SpoilsItsWeights", "", "the call wrote to the weights"),
        ("UsesDyAsScratch", "grad", "the call wrote to dy"),
        ("TakesAnyDenseArrayAsRowMajor", "strided", "on arrays in column-major order"),
        ("TakesAnyDenseArrayAsRowMajor", "grad.strided", "on arrays in column-major order"),
        ("ReusesItsOutput", "repeat", "in the first of several calls"),
    ],
)
def test_misconduct_is_caught(judge, kernel, check, said):
    outcome, message = judge(kernel, f"{CASE}-{check}")
    assert outcome is Outcome.WRONG
    assert message.startswith(said)
