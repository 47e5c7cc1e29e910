import runpy
import struct
from pathlib import Path

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from support.model_files import darknet_files

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples/generate_text.py")
BYTES = 128
CFG = f"[net]\ninputs={BYTES}\n[rnn]\noutput={2 * BYTES}\nactivation=leaky\nbatch_normalize=1\n"
CFG += f"[connected]\noutput={BYTES}\nactivation=linear\n[softmax]\n[cost]\n"


def run(*arguments):
    app = typer.Typer()
    app.command()(EXAMPLE["main"])
    return CliRunner().invoke(app, [*map(str, arguments), "--dialect", "pjreddie"])


def normalised(matrix):
    """A block whose statistics undo each other, so that it multiplies by `matrix`."""
    bias, scale, mean, variance = (np.full(len(matrix), each) for each in (1.5, 3, 1, 4))
    return [bias, matrix / 1.5, scale, mean, variance]


@pytest.fixture
def files(tmp_path):
    """A network that remembers the last byte but one, and predicts the byte after that one."""
    blocks = [
        *normalised(np.eye(2 * BYTES, BYTES)),
        *normalised(np.eye(2 * BYTES, k=-BYTES)),
        *normalised(np.eye(2 * BYTES)),
        np.zeros(BYTES),
        20 * np.eye(BYTES, 2 * BYTES, k=BYTES - 1),
    ]
    values = np.concatenate([each.ravel() for each in blocks]).astype("<f4")
    (tmp_path / "a.cfg").write_text(CFG)
    (tmp_path / "a.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + values.tobytes())
    return tmp_path / "a.cfg", tmp_path / "a.weights"


def test_the_state_carries_from_step_to_step(files):
    assert run(*files, "aA", "--length", 6).stdout == "aAbBcCdD\n"


def test_a_high_temperature_leaves_it_to_the_seed(files):
    first, again, other = (
        run(*files, "aA", "--length", 20, "--temperature", 50, "--seed", seed).stdout_bytes
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_what_will_not_do_is_bad_usage(files):
    for arguments, cause in [
        ((*files, "é"), "all below 128"),
        ((*files, ""), "one or more bytes"),
        ((*files, "a", "--temperature", 0), "temperature is 0"),
        ((*darknet_files("lstm")[:2], "a"), "[softmax]"),
        ((files[0], files[0], "a"), "truncated"),
    ]:
        result = run(*arguments)
        assert (result.exit_code, result.stdout, cause in result.stderr) == (2, "", True)
