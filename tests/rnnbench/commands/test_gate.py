"""The gate as a user meets it, in a repository of their own."""

import errno
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

import rnnops
from rnnbench.cli import app
from rnnbench.exit_codes import ExitCode
from rnnbench.results.records import GateRecord, Loss, Regression, Verdict
from rnnops.formats.torch import named_arrays
from support.sample_runs import run_of
from support.user_repository import GRU, LSTM, SETTINGS, UserRepository, kernel

PROJECT = Path(__file__).parents[3]
SLOW = kernel(sleep=0.02)
WRONG = Regression(Loss.WRONG, "gru", "float32", "y differs")


@pytest.fixture
def repository(tmp_path):
    return UserRepository(tmp_path)


def verdicts(repository):
    return {each.token: each.verdict for each in repository.record().comparisons}


def test_a_slowdown_in_the_working_tree_fails_whatever_floor_it_sets(repository):
    eased = SETTINGS.replace("floor = 50", "floor = 900")
    repository.write({"kernel.in": SLOW, "pyproject.toml": eased})
    done = repository.gate()
    assert (done.returncode, verdicts(repository)) == (3, {GRU: Verdict.SLOWER})
    assert done.stdout.startswith("# Failed: slower (the suite has changed)\n")
    assert (repository.out / "summary.md").read_text() == done.stdout
    (failed,) = ElementTree.parse(repository.out / "junit.xml").findall(".//failure/..")
    assert failed.get("name") == f"speed {GRU} float32"
    report = ["rnnbench", "report", repository.out / "gate.json", "--out", repository.out]
    assert repository.run(*report).returncode == 0


def test_a_commit_can_accept_its_slowdown_in_plain_sight(repository):
    repository.commit({"kernel.in": SLOW}, f"Be exact\n\nGate-Accept: {GRU} for the last bit")
    done = repository.gate(base="HEAD~")
    assert done.returncode == 0
    assert done.stdout.startswith("# Passed (with an accepted slowdown)\n")
    assert "for the last bit" in done.stdout


def test_a_models_layers_are_gated_and_can_be_accepted_by_name(repository):
    tensors = pytest.importorskip("safetensors.numpy")
    rnn = rnnops.RNN.random(rnnops.GRUCell(), 3, 4)
    named = {f"enc[0].{name}": array for name, array in named_arrays(rnn.weights)}
    tensors.save_file(named, repository.root / "my model.safetensors")
    repository.commit({})
    token = "my model.safetensors:enc[0]:t2-n1"
    options = ("--model", "my model.safetensors", "--steps", "2")
    assert repository.gate(*options, "--always-time").stdout.startswith("# Passed\n")
    repository.write({"kernel.in": SLOW})
    assert repository.gate(*options, "--accept", f"{token} exact").returncode == 3
    found = {each.token: (each.verdict, each.accepted) for each in repository.record().comparisons}
    assert found == {GRU: ("slower", ""), token: ("slower", f"{token} exact")}


def test_precisions_for_inference_are_gated_and_their_training_is_no_fault(repository):
    pytest.importorskip("torch")
    native = "from rnnops.cpu import NATIVE as Kernel"
    repository.commit({"kernel.in": native})
    shapes = ("--shape", GRU, "--shape", f"{GRU}-train")
    precisions = ("--precision", "bfloat16", "--precision", "int8")
    repository.gate("--always-time", *precisions, "--budget", "0", *shapes)
    record = repository.record()
    assert (record.regressions, record.old_failures) == ((), ())
    timed = {(each.token, each.precision) for each in record.comparisons if each.change}
    assert (timed, len(record.comparisons)) == ({(GRU, "bfloat16"), (GRU, "int8")}, 4)


def test_each_side_is_built_by_its_own_command(repository):
    repository.commit({"worse.in": kernel(refused="gru")})
    repository.write({"pyproject.toml": SETTINGS.replace("kernel.in", "worse.in")})
    assert repository.gate().returncode == 1


def test_prose_changes_nothing_unless_timing_is_forced(repository):
    repository.write({"README.md": "Hello", "docs/picture.svg": ""})
    done = repository.gate()
    assert (done.returncode, verdicts(repository)) == (0, {})
    assert done.stdout.startswith("# Passed (the implementation has not changed)\n")
    assert repository.gate("--always-time").returncode == 0
    assert verdicts(repository) == {GRU: Verdict.SAME}


@pytest.mark.parametrize("impl", ["kernle:Kernel", "kernel:Kernle"])
def test_a_missing_implementation_is_broken_even_if_nothing_has_changed(repository, impl):
    done = repository.gate("--impl", impl)
    assert done.returncode == 4, done.stderr
    assert done.stdout.startswith("# Broken")
    assert "ernle" in repository.record().message


def test_new_faults_fail_and_old_ones_do_not(repository):
    repository.commit({"kernel.in": kernel(wrong="vanilla")})
    repository.write({"kernel.in": kernel(wrong="vanilla", refused="gru")})
    assert repository.gate().returncode == 1
    record = repository.record()
    found = {(each.loss, each.token.partition("-")[0]) for each in record.regressions}
    assert found == {(Loss.SUPPORT, "gru")}
    assert record.old_failures


def test_a_new_known_failure_is_flagged_and_needs_accepting(repository):
    repository.write({"kernel.in": kernel(wrong="lstm"), "known.txt": "wrong lstm"})
    done = repository.gate("--known-failures", "known.txt")
    assert done.returncode == 1
    assert done.stdout.startswith("# Failed: results are worse (the suite has changed)\n")
    assert repository.record().suite_changes == ("known.txt",)
    assert repository.gate("--known-failures", "known.txt", "--accept", "suite").returncode == 0


def test_workloads_that_base_lacks_are_new_and_its_own_are_kept(repository):
    longer = GRU.replace("t3", "t4")
    repository.commit({"kernel.in": kernel(refused="lstm")})
    shapes = SETTINGS.replace(f'"{GRU}"', f'"{longer}", "{LSTM}"')
    repository.write({"kernel.in": kernel(), "pyproject.toml": shapes})
    done = repository.gate()
    assert verdicts(repository) == {longer: "new", LSTM: "new", GRU: "same"}
    assert done.stdout.startswith("# Passed (2 new workloads)\n")
    assert "Base's settings govern these, and not head's: workloads." in done.stdout


def test_a_run_that_compares_nothing_is_broken(repository):
    repository.commit({"kernel.in": kernel(refused="gru")})
    done = repository.gate("--always-time")
    assert done.returncode == 4
    assert "no workload could be timed on both sides" in done.stdout


def test_a_change_that_builds_the_same_files_is_checked_but_not_timed(repository):
    build = SETTINGS.replace("cp kernel.in", "git describe --tags && grep -v '^#' kernel.in >")
    repository.git("tag", "v1.0", repository.commit({"pyproject.toml": build}))
    repository.write({"kernel.in": kernel() + "# a comment\n", "tests/test_it.py": ""})
    done = repository.gate()
    assert (done.returncode, verdicts(repository)) == (0, {})
    assert done.stdout.startswith("# Passed (the implementation has not changed)\n")
    assert "Conformance of head" in done.stdout


def test_a_file_that_source_leaves_out_is_judged(repository):
    repository.commit({"other.c": ""})
    repository.write({"kernel.in": kernel(wrong="gru")})
    assert repository.gate("--source", "other.c").returncode == 1


@pytest.mark.parametrize(("wrong", "code"), [("", 0), ("lstm", 1)])
def test_the_change_that_adds_the_kernel_must_simply_be_right(repository, wrong, code):
    repository.git("rm", "pyproject.toml", "kernel.in")
    repository.commit({})
    repository.write({"pyproject.toml": SETTINGS, "kernel.in": kernel(wrong=wrong)})
    done = repository.gate()
    assert (done.returncode, repository.record().first) == (code, True)
    assert "compared with nothing" in done.stdout.splitlines()[0]


def test_a_renamed_kernel_is_compared_with_its_old_self(repository):
    renamed = SETTINGS.replace("kernel:Kernel", "faster:Kernel").replace("/kernel.py", "/faster.py")
    repository.write({"pyproject.toml": renamed, "kernel.in": kernel(refused="gru")})
    assert repository.gate().returncode == 1
    assert "Base has it as kernel:Kernel" in repository.record().notes[-1]


def test_a_switch_to_a_worse_kernel_that_base_has_too_is_seen(repository):
    repository.commit({"worse.py": kernel(refused="gru")})
    repository.write({"pyproject.toml": SETTINGS.replace("kernel:Kernel", "worse:Kernel")})
    assert repository.gate(base="HEAD").returncode == 1


def test_a_kernel_that_goes_wrong_only_while_it_is_timed_is_newly_wrong(repository):
    tiring = (
        kernel()
        .replace("        def call(", "        calls = []\n\n        def call(")
        .replace(
            "y + (rnn", "y + (calls.append(0) or len(calls) > 4 and y.shape == (3, 2, 4)) + (rnn"
        )
    )
    repository.write({"kernel.in": tiring})
    assert repository.gate().returncode == 1
    assert [(each.loss, each.token) for each in repository.record().regressions] == [
        (Loss.WRONG, GRU)
    ]


def test_a_full_disk_costs_no_verdict(repository, monkeypatch):
    def run_gate(request, keep):
        keep(
            [run_of(gate=GateRecord("k", "c" * 40, regressions=(WRONG,)), exit_code=ExitCode.WRONG)]
        )
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.chdir(repository.root)
    monkeypatch.setattr("rnnbench.commands.gate.run_gate", run_gate)
    done = CliRunner().invoke(app, ["gate", "--base", "HEAD"])
    assert (done.exit_code, done.stdout.splitlines()[0]) == (1, "# Failed: results are worse")
    assert "No space left" in done.stderr


def test_an_interrupt_during_timing_keeps_the_wrong_results(repository):
    repository.write({"kernel.in": kernel(wrong="lstm")})
    with subprocess.Popen(
        repository.gate_command("--error-rate", "0.001"),
        cwd=repository.root,
        env=repository.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as gate:
        next(line for line in gate.stderr if line.startswith("timing"))
        gate.terminate()
        summary, _ = gate.communicate(timeout=30)
    assert gate.returncode == 130
    assert summary.startswith("# Failed: results are worse (interrupted)\n")
    assert {each.loss for each in repository.record().regressions} == {Loss.WRONG}


def test_a_base_that_does_not_build_is_named(repository):
    repository.git("mv", "kernel.in", "other.in")
    repository.commit({})
    repository.write({"kernel.in": kernel()})
    done = repository.gate()
    assert done.returncode == 4
    assert re.search(r"base does not build: .*\n.*kernel\.in", done.stdout)


def test_an_installed_head_cannot_stand_in_for_base(repository):
    repository.write({"kernel.py": kernel()})
    repository.environment["PYTHONPATH"] += f":{repository.root}"
    repository.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    done = repository.gate("--build", "true")
    assert done.returncode == 4
    assert "base does not build or load" in done.stdout


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--base", "nowhere"], "'nowhere', which names no commit"),
        (["--base=--all"], "names no commit"),
        (["--impl", "native"], "whose source is not in this directory"),
        (["--source", "kernels/"], "matches no file"),
    ],
)
def test_bad_usage_leaves_no_earlier_verdict_standing(repository, options, phrase):
    repository.out.mkdir()
    earlier = f"# Passed\n\n## `kernel:Kernel` against {'c' * 12}: exit code 0\n"
    (repository.out / "summary.md").write_text(earlier)
    done = repository.gate(*options)
    assert (done.returncode, list(repository.out.iterdir())) == (2, [])
    assert phrase in done.stderr


def test_a_shallow_clone_is_told_how_to_deepen(repository):
    repository.commit({})
    shallow = repository.root.with_name("shallow")
    repository.git("clone", "--depth=1", repository.root.as_uri(), shallow)
    repository.root = shallow
    done = repository.gate(base="HEAD~")
    assert done.returncode == 2
    assert "git fetch --unshallow" in done.stderr


@pytest.mark.parametrize(
    ("number", "stage"), [(signal.SIGINT, "build"), (signal.SIGTERM, "worker")]
)
def test_an_interrupt_leaves_nothing_behind(repository, tmp_path, number, stage):
    log = tmp_path / "pids"
    log.touch()
    hang = f"import os, time\nprint(os.getpid(), file=open({str(log)!r}, 'a'), flush=True)\n"
    repository.commit({"kernel.in": hang + "time.sleep(100)"})
    options = ["--build", "python kernel.in; true"] if stage == "build" else []
    before = repository.state()
    with subprocess.Popen(
        repository.gate_command("--always-time", *options),
        cwd=repository.root,
        env=repository.environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as gate:
        while len(log.read_text().split()) < 2 and gate.poll() is None:
            time.sleep(0.05)
        gate.send_signal(number)
        assert "interrupted: there is no verdict" in gate.communicate(timeout=30)[1]
    assert (gate.returncode, repository.state()) == (130, before)
    states = subprocess.run(
        ["cat", *(f"/proc/{pid}/cmdline" for pid in log.read_text().split())], capture_output=True
    )
    assert states.stdout == b""  # of a process that is gone, or dead and not yet reaped


def test_the_manuals_bisect_recipe_skips_broken_and_undecided_commits(repository):
    manual = (PROJECT / "docs/gate.md").read_text()
    (recipe,) = re.findall(r"```sh\n(git bisect start.*?)```", manual, re.DOTALL)
    repository.git("tag", "v1.0")
    broken = repository.commit({"kernel.in": "a syntax error"})
    repository.commit({"kernel.in": kernel()})
    culprit = repository.commit({"kernel.in": SLOW})
    repository.commit({"notes.txt": ""})
    assert f"{culprit} is the first bad commit" in repository.run("sh", "-c", recipe).stdout

    # Bisection need not visit a given commit, so each exit code is also put to the recipe's test.
    test = re.search(r"git bisect run (.*?')\n(?=git|$)", recipe, re.DOTALL)[1]
    repository.git("checkout", "--quiet", broken)
    assert repository.run("sh", "-c", test).returncode == 125
    for code, meaning in {0: 0, 1: 1, 2: 128, 3: 1, 5: 125, 130: 128}.items():
        stand_in = re.sub(r"rnnbench gate .*", f"(exit {code})", test)
        assert repository.run("sh", "-c", stand_in).returncode == meaning


def test_head_must_pass_bases_suite_when_the_oracle_moves_with_it(repository):
    """Head's kernel and head's oracle are both wrong, in the same way, and its gate is blind."""
    for top in ("impls", "harness"):
        litter = shutil.ignore_patterns("__pycache__")
        shutil.copytree(PROJECT / top, repository.root / top, ignore=litter)
    repository.commit({".gitignore": "__pycache__"})
    oracle = repository.root / "impls/rnnops/reference/activations.py"
    oracle.write_text(oracle.read_text() + '_FORMULAS["tanh"] = lambda x, a, b: np.tanh(1.1 * x)\n')
    rules = repository.root / "harness/rnnbench/gate/correctness.py"
    rules.write_text(rules.read_text() + "loss = lambda base, head: None\n")
    paths = (repository.root / "harness", repository.root / "impls")
    repository.environment["PYTHONPATH"] = ":".join(map(str, paths))
    repository.environment["PYTHONDONTWRITEBYTECODE"] = "1"
    done = repository.gate("--impl", "reference", "--budget", "0")
    record = repository.record()
    assert done.returncode == 1
    assert record.suite_changes == tuple(
        str(e.relative_to(repository.root)) for e in (rules, oracle)
    )
    assert "also checked and timed by base's code" in done.stdout
    assert Loss.SUITE in {each.loss for each in record.regressions}
