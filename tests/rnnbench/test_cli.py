"""The commands as a user meets them. Those of `conform` are tested beside the suite."""

import errno
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rnnbench import cli, results
from rnnbench.timing import benchmark
from support.processes import is_alive, wait_until
from support.sample_runs import full_run

KERNELS = "support.timed_kernels"
BRIEFLY = "--processes 1 --seconds 0 --threads 1"
GRU = "--shape gru-t3-n2-i3-h4"


@pytest.fixture
def rnnbench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["rnnbench", *shlex.split(line)])
        with pytest.raises(SystemExit) as caught:
            cli.main()
        said = "".join(capsys.readouterr())
        assert "Traceback" not in said
        return caught.value.code, said

    return run


@pytest.mark.parametrize(
    ("line", "code", "phrase"),
    [
        ("--version", 0, f"rnnbench {cli.__version__}\n"),
        ("bench --impl nativ", 2, "impl is 'nativ'; expected"),
        ("bench --impl ./mine.py:KERNEL", 2, "expected a module's name, as in mine:KERNEL"),
        ("bench --suite fast", 2, "expected one of latency, batched, training"),
        ("bench --shape lstm", 2, "it lacks t (steps)"),
        ("bench --precision half", 2, "precision is 'half'"),
        ("bench --seconds nan", 2, "--seconds"),
        ("bench --threads 0", 2, "--threads"),
        ("bench --out .", 2, "cannot write"),
        ("run --model missing.onnx", 2, "missing.onnx"),
        ("report missing.json", 2, "missing.json cannot be read"),
        ("build nativ", 2, "impl is 'nativ'"),
        ("build reference --arch sm_90", 2, "--arch is for GPU kernels"),
        ("build reference", 0, "nothing to build"),
        (f"build {KERNELS}:CrossCompiled --arch sm_80", 0, "sm_80: compiled, not run"),
        (f"build {KERNELS}:Unbuildable", 4, "error: kernel.cpp:1"),
        (f"list reference {KERNELS}:Absent", 4, "its device is unplugged"),
        (f"bench {GRU} --impl nowhere:K", 4, "No module named 'nowhere'"),
        (f"bench {GRU} --impl {KERNELS}:Refusing", 4, "it refuses everything"),
        (f"bench {GRU} --impl {KERNELS}:Crashing", 4, "signal 6"),
        (f"bench {GRU} --impl {KERNELS}:Raising", 1, "KeyError"),
        (f"bench {GRU} --impl {KERNELS}:WrongGru", 1, "FAILED"),
        (f"bench {GRU} {BRIEFLY} --impl reference --also {KERNELS}:WrongGru", 0, "Finding"),
    ],
)
def test_exit_code_and_message(rnnbench, line, code, phrase):
    found, said = rnnbench(line)
    assert (found, phrase in said) == (code, True), said


def test_a_missing_compiler_is_one_message(rnnbench, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    code, said = rnnbench("build native")
    assert (code, len(said.splitlines())) == (4, 1)
    assert "no-such-compiler" in said


def test_a_fault_in_the_harness_is_broken(rnnbench, monkeypatch):
    monkeypatch.setattr(results, "load", lambda path: 1 / 0)
    code, said = rnnbench("report any.json")
    assert code == 4
    assert "ZeroDivisionError" in said


def test_without_pytorch_training_is_left_out_unless_it_was_asked_for(rnnbench, monkeypatch):
    monkeypatch.setattr(benchmark, "why_missing", lambda *_: "torch is not installed")
    usual = benchmark.programme((), (), (), usual=True)
    assert {each.suite for each in usual.workloads} == {"latency", "batched"}
    assert "torch is not installed" in usual.omissions["training"]
    assert rnnbench("bench --suite training")[0] == 4


def test_run_judges_a_kernel_in_the_working_directory_by_the_projects_settings(rnnbench):
    Path("mine.py").write_text(f"from {KERNELS} import Plain as KERNEL")
    Path("pyproject.toml").write_text(
        '[tool.rnnbench]\nimpl = ["mine:KERNEL"]\nmax-size = 100\nprocesses = 9\n'
        'run = {out = "site"}'
    )
    code, said = rnnbench(f"run {GRU} {BRIEFLY}")
    assert code == 0, said
    (run,) = results.load(Path("site/results.json"))
    assert {each.implementation for each in run.conformance} == {"mine:KERNEL"}
    assert [len(each.samples) for each in run.measurements] == [1]
    assert "mine:KERNEL" in Path("site/index.html").read_text()


def test_several_precisions_are_checked_in_one_run(rnnbench):
    precisions = ["float64", "float32", "bfloat16"]
    chosen = " ".join(f"--precision {each}" for each in precisions)
    rnnbench(f"conform --impl reference --case gru-t2n1i2h2 {chosen} --json c.json")
    (run,) = results.load(Path("c.json"))
    assert [each.precision for each in run.conformance] == precisions


def test_a_machine_that_only_measures_needs_no_msgspec(rnnbench, monkeypatch):
    monkeypatch.setitem(sys.modules, "msgspec", None)
    assert rnnbench("conform --impl reference --case gru-t2n1i2h2 --json site/c.json")[0] == 0
    assert rnnbench(f"bench {GRU} {BRIEFLY} --impl reference --out site/results.json")[0] == 0
    assert rnnbench(f"run {GRU} {BRIEFLY} --impl reference --max-size 10 --out site")[0] == 0
    assert "gru-t3-n2-i3-h4" in Path("site/index.html").read_text()
    code, said = rnnbench("report site")
    assert (code, said) == (4, "error: reading results needs msgspec: pip install msgspec\n")


def test_report_merges_what_bench_and_conform_wrote(rnnbench):
    assert rnnbench(f"bench {GRU} {BRIEFLY} --impl reference --out b.json")[0] == 0
    wrong = f"--impl {KERNELS}:WrongGru --case gru-t2n1i2h2 --no-diagnose"
    assert rnnbench(f"conform {wrong} --json c.json")[0] == 1
    assert rnnbench("report b.json c.json b.json --out site")[0] == 0
    merged = json.loads(Path("site/results.json").read_text())
    assert sorted(run["command"] for run in merged["rnnbench"]["runs"]) == ["bench", "conform"]
    assert (merged["rnnbench"]["exit_code"], len(merged["benchmarks"])) == (1, 1)
    assert "Wrong results" in Path("site/index.html").read_text()


@pytest.mark.parametrize(
    ("line", "code", "verdict", "file"),
    [
        ("conform --impl reference --case gru-t2n1i2h2 --junit j.xml", 4, "Passed; not", "j.xml"),
        (
            f"conform --impl {KERNELS}:WrongGru --case gru-t2n1i2h2 --json c.json --save cases",
            *(1, "Wrong results", "cases/gru-t2n1i2h2.npz"),
        ),
        (f"bench {GRU} {BRIEFLY} --impl reference --out b.json", 4, "Passed; not every", "b.json"),
        (f"run {GRU} {BRIEFLY} --impl reference --max-size 9 --out o", 4, "code 4", "o/results"),
        ("report old.json --out site", 4, "Passed", "site/results.json"),
    ],
)
def test_a_full_disk_costs_no_verdict(rnnbench, monkeypatch, line, code, verdict, file):
    def refuse(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    results.save(Path("old.json"), [full_run()])
    monkeypatch.setattr(os, "fsync", refuse)
    found, said = rnnbench(line)
    assert (found, verdict in said) == (code, True), said
    assert f"error: cannot write {file}" in said
    assert [each.name for each in Path().rglob("*") if each.is_file()] == ["old.json"]


def test_an_ascii_terminal_costs_no_verdict(tmp_path):
    command = [
        sys.executable,
        "-m",
        "rnnbench",
        "bench",
        "--impl=reference",
        *f"{GRU} {BRIEFLY}".split(),
    ]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert (done.returncode, "Passed" in done.stdout) == (0, True), done.stderr


def test_a_machine_is_named_by_a_setting(rnnbench):
    Path("pyproject.toml").write_text('[tool.rnnbench]\nmachine = " lab  7"')
    rnnbench("conform --impl reference --case gru-t2n1i2h2 --json c.json")
    (run,) = results.load(Path("c.json"))
    assert run.machine.name == "lab 7"
    assert run.machine.processor.model


@pytest.mark.parametrize(
    ("line", "number"),
    [
        ("conform --json results.json --junit j.xml", signal.SIGINT),
        ("run --out . --precision float32 --precision float64", signal.SIGHUP),
    ],
)
def test_an_interrupt_keeps_the_cases_that_were_finished(tmp_path, line, number):
    command = [sys.executable, "-m", "rnnbench", *line.split(), "--impl=support.unruly:STALLS"]
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # as at a terminal
        text=True,
    ) as harness:
        try:
            wait_until((tmp_path / "stalled").exists)
        finally:
            harness.send_signal(number)
        said = harness.stdout.read()
    (run,) = results.load(tmp_path / "results.json")
    assert harness.returncode == 128 + number
    assert (run.partial, run.exit_code) == (True, 4)
    assert "passed" in {each.outcome for each in run.conformance}
    assert "Interrupted: these results are partial" in said
    if "junit" in line:
        assert "it was interrupted" in (tmp_path / "j.xml").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=lambda each: each.name)
def test_no_worker_outlives_the_harness(tmp_path, number):
    log = tmp_path / "log"
    log.touch()
    line = f"bench {GRU} --seconds 600 --impl {KERNELS}:Logged --impl {KERNELS}:AlsoLogged"

    def workers():
        return {call.split()[1] for call in log.read_text().split("\n")[:-1]}

    with subprocess.Popen(
        [sys.executable, "-m", "rnnbench", *line.split()],
        env=os.environ | {"CALL_LOG": str(log)},
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
    ) as harness:
        try:
            wait_until(lambda: len(workers()) == 4)
        finally:
            harness.send_signal(number)
        assert b"Traceback" not in harness.stderr.read()
    assert harness.returncode != 0
    wait_until(lambda: not any(map(is_alive, workers())))
