import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import rnnops
from rnnbench import roster
from rnnbench.peers import variants
from rnnops.cpu import GCC, NATIVE, SANITIZE, Variant

CASE = "lstm-t5n4i3h6-state-grad"


@pytest.fixture
def settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text):
        Path("pyproject.toml").write_text(f"[tool.rnnbench.variants]\n{text}")

    return write


def rnnbench(*arguments):
    command = [sys.executable, "-m", "rnnbench", *arguments]
    return subprocess.run(command, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)


def test_each_key_has_a_default(settings):
    settings('plain = {}\nall = { compiler = "icpx", flags = ["-O3"], blas = "mkl" }')
    found = {name: each.variant for name, each in variants.defined().items()}
    assert found == {"plain": NATIVE.variant, "all": Variant("icpx", ("-O3",), blas="mkl")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gcc = {}", "'gcc', which is built in"),
        ('"a:b" = {}', "'a:b'; expected a name"),
        ('o3 = "-O3"', "expected a table of compiler, flags, blas"),
        ('o3 = { flag = ["-O3"] }', "'flag'; expected compiler, flags, blas"),
        ('o3 = { flags = "-O3" }', "expected a list of strings"),
        ('o3 = { compiler = "" }', "expected a command"),
        ('o3 = { blas = "openblas" }', 'expected "mkl"'),
    ],
)
def test_a_fault_is_named(settings, text, message):
    settings(text)
    with pytest.raises(rnnops.InputError, match=message):
        variants.defined()


def test_a_users_variant_is_built_with_its_flags(settings):
    settings('quick = { flags = ["-O0"] }\nbroken = { flags = ["-fno-such-flag"] }')
    passed = rnnbench("conform", "--impl", "quick", "--case", CASE)
    assert (passed.returncode, "quick in float32: 1 passed" in passed.stdout) == (0, True)
    failed = rnnbench("build", "broken")
    assert (failed.returncode, "-fno-such-flag" in failed.stdout) == (4, True)


def test_one_binary_takes_part_once_unless_it_is_named_twice(settings):
    settings("twin = {}")
    (_, twin) = roster.make_roster(["native"], ["twin"]).entrants
    assert (twin.absence, twin.decides) == ("it is the same binary as native", False)
    assert len(roster.make_roster(["native", "twin"]).present) == 2
    assert len(roster.make_roster(["native"], ["generic"]).present) == 2


def test_sanitize_says_how_to_start_a_process_that_can_load_it():
    if reason := GCC.unavailable():
        pytest.skip(reason)
    with pytest.raises(rnnops.UnavailableError, match=r"start Python with LD_PRELOAD=\S*libasan"):
        SANITIZE.build()


def test_sanitize_catches_an_overflow_that_changes_no_result(settings, tmp_path, monkeypatch):
    """The write falls on padding inside a buffer, which only the kernels' own guards can see."""
    if reason := GCC.unavailable():
        pytest.skip(reason)
    library = shutil.copytree(Path(rnnops.__file__).parent, tmp_path / "rnnops")
    chain = library / "cpu/kernels/chain.h"
    right = "arena.array<Index>(plan.steps + 1)"
    assert right in chain.read_text()
    chain.write_text(chain.read_text().replace(right, "arena.array<Index>(plan.steps)"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("RNNOPS_CACHE", str(tmp_path / "cache"))
    flags = [*SANITIZE.variant.flags, "-O0", "-fno-sanitize=undefined"]  # a far quicker build
    settings(f'unoptimised = {{ compiler = "g++", flags = {flags} }}')
    answer = rnnbench("conform", "--impl", "unoptimised", "--case", CASE, "--no-diagnose")
    assert answer.returncode == 4
    assert "AddressSanitizer: use-after-poison" in answer.stdout
    assert "chain.h" in answer.stdout
