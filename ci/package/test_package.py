"""The package as users get it: built, and installed into empty environments outside the checkout.

`ci/nox -s package` runs these. They download every extra, so plain `pytest` leaves them out.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest

from support.action_steps import run_action

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
SHAPE = "lstm-t5-n2-i3-h8"
BRIEFLY = ("--max-size=30", "--processes=1", "--seconds=0", "--threads=1", f"--shape={SHAPE}")

# For each extra: the implementation that it brings, and the kind of model file that it reads.
EXTRAS = {
    "onnx": ("onnx-reference", "onnx"),
    "onnxruntime": ("onnxruntime", "onnx"),
    "openvino": ("openvino", "onnx"),
    "torch": ("torch", "pt"),
    "safetensors": (None, "safetensors"),
    "keras": (None, "keras"),
    "mkl": ("mkl" if platform.machine() == "x86_64" else None, None),
    "nvrtc": (None, None),
    "cuda": (None, None),
}
CUDA_12 = ("nvrtc12", "cuda12")  # the `cuda` session installs the first; the second is gigabytes


def call(*command, code=0, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout + done.stderr


def commit(*git, cwd):
    who = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    call(*git, "add", "--all", cwd=cwd)
    call(*git, *who, "commit", "--no-gpg-sign", "--no-verify", "--message=Test", cwd=cwd)


def source_files():
    listing = call("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT)
    return {name for name in listing.split("\0") if (ROOT / name).is_file()}


class Environment:
    """It has no pip of its own, no path into the checkout and an empty home."""

    def __init__(self, directory, cache, like=None):
        self.prefix, self.home = directory / "environment", directory / "home"
        if like:  # links are much quicker than installing NumPy and SciPy again
            shutil.copytree(like.prefix / "lib", self.prefix / "lib", copy_function=os.link)
        venv.create(self.prefix, symlinks=True)
        (self.packages,) = self.prefix.glob("lib/python*/site-packages")
        self.home.mkdir()
        self.attempts = directory / "attempts.txt"
        self.variables = {
            "PATH": os.pathsep.join([str(self.prefix / "bin"), os.environ["PATH"]]),
            "HOME": str(self.home),
            "RNNOPS_CACHE": str(cache / "kernels"),
            "MPLCONFIGDIR": str(cache / "matplotlib"),
            "OPENBLAS_THREAD_TIMEOUT": "4",  # see tests/conftest.py
            "NETWORK_ATTEMPTS": str(self.attempts),
        }

    def install(self, *requirements):
        pip = (sys.executable, "-m", "pip", "--python", self.prefix / "bin/python")
        call(*pip, "install", "--no-compile", *requirements)

    def run(self, *command, code=0):
        shutil.copy(HERE / "offline.py", self.packages)
        (self.packages / "offline.pth").write_text("import offline\n")
        said = call(*command, code=code, cwd=self.home, env=self.variables)
        assert not self.attempts.exists(), self.attempts.read_text()
        return said

    def main_job(self, *options):
        """Each implementation and workload that `rnnbench run` timed."""
        self.run("rnnbench", "run", *BRIEFLY, *options, "--out=site")
        assert SHAPE in (self.home / "site/index.html").read_text()
        (run,) = json.loads((self.home / "site/results.json").read_text())["rnnbench"]["runs"]
        return {(m["implementation"], m["token"]) for m in run["measurements"] if m.get("samples")}


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    """The sdist, and the wheel that is built from it."""
    directory = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--outdir", directory, ROOT)
    return directory


@pytest.fixture
def wheel(dist):
    (path,) = dist.glob("rnnbench-*-py3-none-any.whl")
    return path


@pytest.fixture(scope="session")
def required(tmp_path_factory):
    """An environment with only the packages that every install brings."""
    environment = Environment(tmp_path_factory.mktemp("required"), tmp_path_factory.getbasetemp())
    environment.install("--compile", *PROJECT["project"]["dependencies"])
    return environment


@pytest.fixture
def empty(tmp_path, tmp_path_factory, required):
    """The first environment compiles the kernels from the installed sources, for all of them."""
    environment = Environment(tmp_path, tmp_path_factory.getbasetemp(), like=required)
    yield environment
    shutil.rmtree(environment.prefix)  # some are gigabytes


def test_the_wheel_holds_both_packages_whole_and_nothing_else(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    metadata = {name for name in names if ".dist-info/" in name}
    tops = ("impls/rnnops/", "harness/rnnbench/")
    assert names - metadata == {n.partition("/")[2] for n in source_files() if n.startswith(tops)}
    assert {"rnnops/py.typed", "rnnbench/py.typed"} <= names
    assert {".h", ".cpp", ".cu", ".cuh", ".html", ".css"} <= {Path(n).suffix for n in names}
    assert any(name.endswith("/licenses/LICENSE") for name in metadata)


def test_the_sdist_holds_the_source_and_no_litter(dist):
    (path,) = dist.glob("*.tar.gz")
    with tarfile.open(path) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert names == source_files() | {"PKG-INFO"}


def test_the_required_dependencies_are_enough(empty, wheel):
    empty.install(wheel)
    assert {name for name, _ in empty.main_job()} == {"native", "reference"}
    assert 'pip install ".[onnxruntime]"' in empty.run("rnnbench", "list", "onnxruntime", code=4)
    listening = "from socket import *; server = create_server(('127.0.0.1', 0))"
    with pytest.raises(AssertionError, match=r"socket\.connect"):  # so the watch does work
        empty.run("python", "-c", f"{listening}; socket().connect(server.getsockname())", code=1)


def test_it_installs_from_a_git_url(empty, wheel, tmp_path):
    """The working tree is committed to a scratch repository, since pip would see only HEAD."""
    source = tmp_path / "source"
    call("git", "init", source)
    commit("git", f"--git-dir={source}/.git", f"--work-tree={ROOT}", cwd=ROOT)
    empty.install(f"git+{source.as_uri()}")
    assert "native" in empty.run("rnnbench", "list", "native")
    packaged = [name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name]
    assert [name for name in packaged if not (empty.packages / name).exists()] == []


def test_the_action_installs_it_beside_the_jobs_packages(empty, tmp_path):
    """The job's Python has no pip, and only it has a module that the kernel needs."""
    (empty.packages / "the_jobs.py").write_text("from rnnops.reference import REFERENCE\n")
    before = sorted(empty.packages.glob("*.*"))
    repository = tmp_path / "repository"
    call("git", "init", repository)
    (repository / "kernel.py").write_text("import six\nfrom the_jobs import REFERENCE\n")
    (repository / "requirements.txt").write_text("six\n")
    commit("git", cwd=repository)
    inputs = {"impl": "kernel:REFERENCE", "base": "HEAD", "requirements": "-r requirements.txt"}
    inputs |= {"build": "python -c 'import rnnbench'", "args": f"--max-size=50 --shape={SHAPE}"}
    job = run_action(repository, tmp_path, inputs, os.environ | empty.variables)
    assert job.outputs["verdict"] == "passed", job.log
    assert sorted(empty.packages.glob("*.*")) == before


@pytest.mark.parametrize(
    "extra", [each for each in PROJECT["project"]["optional-dependencies"] if each not in CUDA_12]
)
def test_an_extra_is_enough_for_its_purpose(empty, wheel, extra):
    implementation, kind = EXTRAS[extra]
    pinned = PROJECT["dependency-groups"]["torch"] if extra == "torch" else []
    empty.install(f"{wheel}[{extra}]", *pinned)
    if extra in ("nvrtc", "cuda"):
        empty.run("python", "-c", "import ml_dtypes, cuda.bindings.nvrtc as n; n.nvrtcVersion()")
        if extra == "cuda":
            empty.run("python", "-c", "import cupy")
        return  # without a GPU, they add nothing to a run
    options = [f"--also={implementation}"] if implementation else []
    if kind:
        empty.run("python", HERE / "save_model.py", f"model.{kind}")
        options += [f"--model=model.{kind}", "--steps=2"]
    if extra == "torch":
        options += [f"--shape={SHAPE}-train"]
    timed = empty.main_job(*options)
    tokens = {token for _, token in timed}
    assert len(tokens) == 1 + bool(kind) + (extra == "torch")
    assert {
        (name, token) for name in ("native", implementation) if name for token in tokens
    } <= timed
