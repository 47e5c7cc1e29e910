"""The manual's links resolve, and its examples run. docs/development.md states the rules."""

import re
import shlex
import shutil
import struct
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

import pytest
import typer
from typer.testing import CliRunner

import rnnops
from rnnbench import settings
from rnnbench.cli import app
from rnnbench.peers import variants
from support.user_repository import UserRepository

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "CHANGELOG.md", *sorted(PROJECT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NOT_RUN = re.compile(r"#.*(needs a GPU|needs the network|takes minutes)")
FILE_NAME = re.compile(r"# (\w+\.py)\n")

BRIEFLY = """
[tool.rnnbench]
impl = "native"
max-size = 300
processes = 1
seconds = 0
threads = 1

[tool.rnnbench.run]
shape = "gru-t3-n2-i3-h4"

[tool.rnnbench.gate]
impl = "mine:KERNEL"
"""
DARKNET = "[net]\ninputs=128\n[rnn]\noutput=1\n[connected]\noutput=128\n[softmax]\n"
DARKNET_WEIGHTS = (1 + 128) + 2 * (1 + 1) + (128 + 128)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    found = FENCE.finditer(text)
    return [Block(page, text.count("\n", 0, each.start(2)) + 1, *each.groups()) for each in found]


BLOCKS = [block for page in PAGES for block in blocks_of(page)]
EXAMPLES = [each for each in BLOCKS if each.language in ("python", "sh")]
RUNNABLE = [each for each in EXAMPLES if not NOT_RUN.search(each.code)]


def prose_of(page):
    return FENCE.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / (path or page.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", prose_of(PAGES[0]), re.MULTILINE)
    assert {PROJECT / each for each in listed} == set(PROJECT.glob("docs/*.md"))


def test_the_walk_through_a_call_names_only_what_its_files_have():
    page = PROJECT / "docs/architecture.md"
    (walk,) = re.findall(r"^## One call.*?(?=^## )", prose_of(page), re.DOTALL | re.MULTILINE)
    files = re.findall(r"\]\((\.\./impls/.*?)\)", walk)
    source = "\n".join((page.parent / each).read_text(encoding="utf-8") for each in files)
    named = re.findall(r"\w+", " ".join(re.findall(r"`([\w.:]+)`", walk)))
    assert named
    assert set(named) <= set(re.findall(r"\w+", source))


def test_the_code_names_only_pages_that_exist():
    files = (
        path
        for top in ("impls", "harness", "benchmarks", "ci")
        for path in (PROJECT / top).rglob("*")
    )
    for path in files:
        if path.is_file() and path.suffix != ".pyc":
            for page in re.findall(rb"docs/[\w-]+\.md", path.read_bytes()):
                assert (PROJECT / page.decode()).exists(), path


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_block_escapes_by_its_fence(page):
    assert "```" not in prose_of(page)
    assert {each.language for each in blocks_of(page)} <= {"python", "sh", "toml", "yaml", "text"}


@pytest.fixture
def user(tmp_path):
    """A repository with a history, a remote, and the files that the examples take for granted."""
    pytest.importorskip("onnxruntime")
    onnx = pytest.importorskip("onnx")
    user = UserRepository(tmp_path)
    for directory in ("examples", "benchmarks"):
        shutil.copytree(PROJECT / directory, user.root / directory)
    shutil.copy(PROJECT / "examples/own_kernel/small_gru.py", user.root)
    shutil.copytree(
        PROJECT / "reports", user.root / "reports", ignore=shutil.ignore_patterns("local")
    )
    onnx.save(rnnops.to_onnx(rnnops.RNN.random(rnnops.GRUCell(), 3, 4)), user.root / "speech.onnx")
    header = struct.pack("<3iq", 0, 2, 0, 0)
    (user.root / "shakespeare.weights").write_bytes(header + bytes(4 * DARKNET_WEIGHTS))
    files = {
        "pyproject.toml": BRIEFLY,
        "mine.py": "from small_gru import SmallGRU\nKERNEL = SmallGRU()\n",
        "rnn.cfg": DARKNET,
        # The gate must find nothing changed, or its verdict would hang on the machine's noise.
        ".gitignore": "__pycache__\n/gate-report\n/reports\n",
    }
    user.git("tag", "v1.0", user.commit(files))
    for text in ("One", "Two"):  # for bisect to choose between
        user.commit({"README.md": text})
    user.git("init", "--bare", tmp_path / "origin")
    user.git("remote", "add", "origin", tmp_path / "origin")
    user.environment.pop("PYTEST_XDIST_WORKER", None)  # it would turn pytest-benchmark off
    return user


def source_of(block):
    """Padded, so that a traceback gives the page's own line."""
    return "\n" * (block.line - 1) + block.code


@pytest.mark.parametrize(
    "page", dict.fromkeys(each.page for each in RUNNABLE), ids=lambda page: page.name
)
def test_the_examples_run(page, user):
    blocks = [each for each in RUNNABLE if each.page == page]
    program = ["scope = {}"]
    for block in blocks:
        if block.language == "python":
            if "import torch" in block.code:
                pytest.importorskip("torch")
            if name := FILE_NAME.match(block.code):
                user.write({name[1]: block.code})
            program.append(f"exec(compile({source_of(block)!r}, {str(page)!r}, 'exec'), scope)")
    commands = [(sys.executable, "-c", "\n".join(program))]
    commands += [("bash", "-euc", each.code) for each in blocks if each.language == "sh"]
    for command in commands:
        done = user.run(*command)
        assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"


@pytest.mark.parametrize("block", [each for each in EXAMPLES if each not in RUNNABLE], ids=str)
def test_an_example_that_cannot_run_is_well_formed(block):
    if block.language == "python":
        compile(source_of(block), block.page, "exec")
    else:
        subprocess.run(["bash", "-nc", block.code], check=True)
        for line in block.code.replace("\\\n", "").splitlines():
            match shlex.split(line, comments=True):
                case ["rnnbench", *arguments]:
                    result = CliRunner().invoke(app, [*arguments, "--help"])
                    assert result.exit_code == 0, result.output
                case ["ci/nox", *arguments]:
                    pytest.importorskip("nox")
                    listing = [sys.executable, "-m", "nox", "--list", *arguments]
                    subprocess.run(listing, cwd=PROJECT, check=True)
    pytest.skip(f"{block} is well formed, but not run: it {NOT_RUN.search(block.code)[1]}")


@pytest.mark.parametrize("block", [each for each in BLOCKS if each.language == "toml"], ids=str)
def test_the_settings_are_accepted(block, tmp_path):
    assert tomllib.loads(block.code).keys() <= {"project", "tool"}
    (tmp_path / settings.FILE).write_text(block.code, encoding="utf-8")
    variants.defined(tmp_path)
    commands = typer.main.get_command(app).commands
    for name in commands:
        settings.defaults_for(name, commands, settings.read(tmp_path / settings.FILE))
