import re
import runpy
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

pytest.importorskip("torch")

EXAMPLE = runpy.run_path(Path(__file__).parents[2] / "examples/train_characters.py")


def run(*arguments):
    app = typer.Typer()
    app.command()(EXAMPLE["main"])
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_both_runs_learn_the_same_and_are_plotted(tmp_path):
    result = run("--steps", 8, "--out", tmp_path / "curves/loss.png")
    theirs, ours = (
        [float(loss) for loss in pair] for pair in re.findall(r"loss (\S+) to (\S+)", result.output)
    )
    assert ours == pytest.approx(theirs, abs=1e-3)
    assert ours[1] < ours[0] - 0.5
    assert (tmp_path / "curves/loss.png").read_bytes().startswith(b"\x89PNG")


def test_a_text_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbf" + b"a line\r\n" * 20)
    assert EXAMPLE["read_text"](tmp_path / "text") == "a line\n" * 20


@pytest.mark.parametrize("contents", [b"short", b"\xff" * 100])
def test_a_text_that_will_not_do_is_bad_usage(contents, tmp_path):
    (tmp_path / "text").write_bytes(contents)
    assert run("--text", tmp_path / "text").exit_code == 2
