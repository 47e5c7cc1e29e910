import re
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

import rnnops
from rnnbench.results import load
from support.unruly import HOSTILE, assert_inert

NAME = HOSTILE.replace("\0", "")


@pytest.fixture
def conform(tmp_path):
    def conform(arguments):
        command = [sys.executable, "-m", "rnnbench", "conform", *shlex.split(arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return conform


def test_a_pass_shows_its_margin_and_leaves_a_results_file(conform, tmp_path):
    precisions = "--precision float32 --precision float64"
    done = conform(f"--impl reference {precisions} --max-size 900 --shard 1/2 --seed 3 --json r")
    assert done.returncode == 0
    assert "worst margin of a pass" in done.stdout
    (run,) = load(tmp_path / "r")
    assert {each.precision for each in run.conformance} == {"float32", "float64"}
    assert all(each.token.endswith("-s3") and each.margin < 1 for each in run.conformance)


def test_a_failure_is_named_and_its_printed_command_replays_it(conform):
    done = conform("--impl support.unruly:ONNX_ORDER --case lstm-t5n4i3h6-l2-bi-state")
    assert done.returncode == 1
    assert "cause: matches gate order i,o,f,g" in done.stdout
    replay = done.stdout.partition("shrunk: rnnbench conform ")[2].splitlines()[0]
    assert replay.endswith("lstm-t2n1i2h2")
    assert conform(f"{replay} --max-size 1").returncode == 1


def test_a_saved_case_runs_without_rnnbench(conform, tmp_path):
    onnxruntime = pytest.importorskip("rnnbench.peers.onnxruntime")
    pytest.importorskip("onnxruntime")
    token = "lstm-t5n4i3h6-l2-bi-peep-state-ragged"
    conform(f"--impl support.unruly:NO_PEEPHOLES --case {token} --save saved")
    assert (tmp_path / "saved" / "lstm-t2n1i2h2-peep.onnx").exists()
    arrays = np.load(tmp_path / "saved" / f"{token}.npz")
    session = onnxruntime.import_onnxruntime().InferenceSession(tmp_path / f"saved/{token}.onnx")
    results = session.run(None, {each.name: arrays[each.name] for each in session.get_inputs()})
    for name, result in zip("yhc", results, strict=True):
        np.testing.assert_allclose(result, arrays[f"expected_{name}"], atol=1e-5)


def test_junit_is_valid_whatever_the_kernel_says(conform, tmp_path):
    names = ("support.unruly:SPOILS", "support.unruly:ClaimsNothing", "missing:KERNEL")
    impls = " ".join(f"--impl {name}" for name in names)
    conform(f"{impls} --case lstm-t2n1i2h2 --case gru-t2n1i2h2 --junit junit.xml")
    suites = ElementTree.parse(tmp_path / "junit.xml").getroot()
    counts = [[s.get(key) for key in ("tests", "failures", "errors", "skipped")] for s in suites]
    assert counts == [["2", "1", "0", "0"], ["3", "0", "1", "2"], ["2", "0", "2", "0"]]
    assert "illegal address <&?[31m>" in suites.find("*/*/failure").text


def test_a_kernels_words_and_a_files_name_stay_text(conform, tmp_path):
    impls = f"--impl support.unruly:SAYS_TOO_MUCH --impl {shlex.quote('missing:' + NAME)}"
    runs = [
        conform(f"{impls} --case gru-t2n1i2h2 --junit junit.xml --save {shlex.quote(NAME)}"),
        conform(f"--json {shlex.quote(f'junit.xml/{NAME}')}"),
    ]
    assert [each.returncode for each in runs] == [1, 2]
    for done in runs:
        assert_inert(done.stdout + done.stderr)
    assert "[bold]<b>|`x`" in ElementTree.parse(tmp_path / "junit.xml").find("*/*/failure").text


def test_known_failures_excuse_and_go_stale(conform, tmp_path):
    (tmp_path / "known.txt").write_text("wrong lstm-t2n1i2h2-peep  # ignored\n")
    options = "--case lstm-t2n1i2h2-peep --case gru-t2n1i2h2 --known-failures known.txt"
    assert conform(f"--impl support.unruly:NO_PEEPHOLES {options}").returncode == 0
    fixed = conform(f"--impl reference {options}")
    assert fixed.returncode == 1
    assert "remove it: wrong lstm-t2n1i2h2-peep" in fixed.stdout


@pytest.mark.parametrize(
    ("arguments", "code", "complaint"),
    [
        ("--impl natvie", 2, "natvie"),
        ("--impl reference --case lstm", 2, "expected a token"),
        ("--impl reference --shard 5/4", 2, "K/N"),
        ("--impl reference --precision half", 2, "half"),
        ("--impl reference --budget nan", 2, "--budget"),
        ("--impl reference --json .", 2, "cannot write"),
        ("--impl reference --known-failures nowhere", 2, "nowhere"),
        ("--impl reference --max-size 0", 4, "no case"),
        ("--impl missing:KERNEL", 4, "missing:KERNEL did not run"),
    ],
)
def test_bad_usage_gets_one_clear_error(conform, arguments, code, complaint):
    done = conform(arguments)
    assert done.returncode == code
    assert complaint in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_a_kernel_of_one_size_gets_a_verdict_at_its_shape_and_a_budget_stays_there(conform):
    done = conform("--impl support.narrow:ONE_SIZE --shape gru-t9-n1-i10-h12 --budget 0.5 -v")
    assert done.returncode == 0
    assert "never tested: initial-state, " in done.stdout
    random = re.findall(r"(\w+) +gru-t\d+(n\d+i\d+h\d+)\S*-s\d+ ", done.stdout)
    assert set(random) == {("passed", "n1i10h12")}


def test_a_models_failure_is_shrunk_on_its_weights_replays_and_can_end_the_run(conform, tmp_path):
    pytest.importorskip("onnx")
    model = rnnops.to_onnx(rnnops.RNN.random(rnnops.GRUCell(), 10, 12))
    (tmp_path / "my model.onnx").write_bytes(model.SerializeToString())
    impl = "--impl support.narrow:ONE_SIZE_BAD_TAIL"
    done = conform(f"{impl} --model 'my model.onnx' --fail-fast --save saved --json r")
    assert done.returncode == 1
    assert "float32: 1 wrong\n" in done.stdout
    assert load(tmp_path / "r")[0].partial
    assert len(list((tmp_path / "saved").glob("my_model.onnx_*"))) == 2
    replay = done.stdout.partition("shrunk: rnnbench conform ")[2].splitlines()[0]
    assert replay.endswith(":gru-t2n1i10h12'")
    assert conform(replay).returncode == 1
