"""Each session makes an environment and calls a command line. `ci/nox --list` shows them.

CI runs every session on every runner, except as its tags say: see ci/matrix.
"""

import platform
import shutil
import subprocess
from pathlib import Path

import nox
from nox.command import CommandFailed

nox.options.sessions = ["compare"]
nox.options.reuse_existing_virtualenvs = True

PROJECT = nox.project.load_toml("pyproject.toml")
REPORTS = "reports/local"
# Each takes part where it can. `sanitize` is left out, since its times would mean nothing.
VARIANTS = ["gcc", "clang", "avx2", "generic", "mkl", "clang-mkl"]
VARIANTS += PROJECT["tool"].get("rnnbench", {}).get("variants", {})
COMPARED = [f"--also={name}" for name in VARIANTS]
LOW_PRECISIONS = ["int16", "bfloat16", "int8"]
IN_PARALLEL = ["--numprocesses=auto", "--maxprocesses=8", "--dist=worksteal"]
CHROMIUMS = ["chromium", "chromium-browser", "google-chrome"]
TREES = ["impls", "harness", "tests", "examples"]
KERNEL_SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}
SCRIPT_LINTERS = {"actionlint": "1.7", "shellcheck": "0.11"}  # their makers put neither on PyPI
CONDAS = ["micromamba", "mamba", "conda"]
SILERO_LSTM = "silero_vad/data/silero_vad_16k_sequence.onnx"
WITHOUT_DEPENDENCIES = {"openvino", "models", "checkpoints", "authors"}  # pyproject.toml says why


def install(session: nox.Session, *, extras: str = "", groups: str = "") -> None:
    """The project in editable form, with these extras and dependency groups."""
    # Python then compiles only the modules that are used, and each once for all the workers.
    session.env["PYTHONDONTWRITEBYTECODE"] = ""
    named = set(groups.split())
    project = f".[{','.join(extras.split())}]" if extras else "."
    session.install("--no-compile", "-e", project, *requirements(named - WITHOUT_DEPENDENCIES))
    if bare := named & WITHOUT_DEPENDENCIES:
        session.install("--no-compile", "--no-deps", *requirements(bare))


def requirements(groups: set[str]) -> tuple[str, ...]:
    return nox.project.dependency_groups(PROJECT, *sorted(groups))


def build_variants(session: nox.Session, *names: str) -> None:
    install(session, extras="mkl" if any("mkl" in name for name in names) else "")
    try:
        session.run("rnnbench", "list", *names)
    except CommandFailed:
        session.skip("not run: this machine cannot build a variant; the remedy is above")
    for name in names:
        session.run("rnnbench", "build", name)


def check_variant(session: nox.Session, name: str) -> None:
    build_variants(session, name)
    precisions = ["float32"] if "mkl" in name else ["float32", *LOW_PRECISIONS]
    job = ["conform", "--impl", name, "--json", f"{REPORTS}/{name}.json"]
    session.run("rnnbench", *job, *(f"--precision={e}" for e in precisions), *session.posargs)


def run_main_job(session: nox.Session, *options: str) -> None:
    # Importing the package would need PyTorch, so its file is found through the metadata.
    locate = f"distribution('silero-vad').locate_file('{SILERO_LSTM}')"
    script = f"from importlib.metadata import distribution; print({locate})"
    model = session.run("python", "-c", script, silent=True, log=False)
    job = ["run", "--full", "--model", str(model).strip(), "--out", REPORTS]
    job += ["--steps=1", "--steps=100"]  # it is run both frame by frame and on whole recordings
    session.run("rnnbench", *job, *options, *session.posargs)


def first_installed(commands: list[str]) -> str | None:
    return next(filter(None, map(shutil.which, commands)), None)


def script_linters(session: nox.Session) -> list[str]:
    """The path of each: the machine's own, or else that of conda-forge's build."""
    prefix = Path(session.bin).absolute().with_name("conda-forge")
    paths = [shutil.which(name) or str(prefix / "bin" / name) for name in SCRIPT_LINTERS]
    if not all(map(shutil.which, paths)):
        if not (conda := first_installed(CONDAS)):
            session.error(
                f"install {' and '.join(SCRIPT_LINTERS)}, or one of {', '.join(CONDAS)} to get them"
            )
        create = [
            "create",
            "-y",
            f"--prefix={prefix}",
            "--override-channels",
            "--channel=conda-forge",
        ]
        pins = [f"{name}={version}" for name, version in SCRIPT_LINTERS.items()]
        session.run(conda, *create, *pins, external=True, silent=True)
    return paths


def has_gpu() -> bool:
    try:
        return b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout
    except FileNotFoundError:
        return False


@nox.session(tags=["variant"])
def gcc(session: nox.Session) -> None:
    """Build the CPU kernels with GCC, and check them."""
    check_variant(session, "gcc")


@nox.session(tags=["variant"])
def clang(session: nox.Session) -> None:
    """Build the CPU kernels with Clang, and check them."""
    check_variant(session, "clang")


@nox.session(tags=["variant", "x86"])
def avx2(session: nox.Session) -> None:
    """Build the CPU kernels for x86-64-v3, and check them."""
    check_variant(session, "avx2")


@nox.session(tags=["variant"])
def generic(session: nox.Session) -> None:
    """Build the CPU kernels for plain 128-bit vectors, and check them."""
    check_variant(session, "generic")


@nox.session(tags=["variant", "x86"])
def mkl(session: nox.Session) -> None:
    """Build the CPU kernels with GCC and MKL's matrix products, and check them."""
    check_variant(session, "mkl")


@nox.session(name="clang-mkl", tags=["variant", "x86"])
def clang_mkl(session: nox.Session) -> None:
    """Build the CPU kernels with Clang and MKL's matrix products, and check them."""
    check_variant(session, "clang-mkl")


@nox.session(tags=["variant"])
def sanitize(session: nox.Session) -> None:
    """Build the CPU kernels with ASan and UBSan, and check them."""
    check_variant(session, "sanitize")


@nox.session(tags=["here", "long"])
def variants(session: nox.Session) -> None:
    """Check all the variants above at once: fully in float32, and in part in each low precision."""
    on_x86 = ["avx2", "mkl", "clang-mkl"] if platform.machine() == "x86_64" else []
    names = ["gcc", "clang", "generic", "sanitize", *on_x86]
    build_variants(session, *names)
    # Side by side, they share the work of the float64 reference, which is most of a check.
    session.run("rnnbench", "conform", *(f"--impl={name}" for name in names), *session.posargs)
    narrow = [f"--impl={name}" for name in names if "mkl" not in name]
    for part, precision in enumerate(LOW_PRECISIONS, 1):
        options = [f"--precision={precision}", f"--shard={part}/{len(LOW_PRECISIONS)}"]
        session.run("rnnbench", "conform", *narrow, *options, *session.posargs)


@nox.session(tags=["manual"])
def compare(session: nox.Session) -> None:
    """Check and time the variants beside ONNX Runtime, and write reports/local/index.html."""
    install(session, extras="onnxruntime", groups="models")
    run_main_job(session, *COMPARED)


@nox.session(tags=["manual"])
def everything(session: nox.Session) -> None:
    """Compare all that this machine can run: the variants, MKL, CUDA and every peer."""
    extras = "onnxruntime mkl cuda" if has_gpu() else "onnxruntime mkl"
    install(session, extras=extras, groups="torch openvino models")
    run_main_job(session, *COMPARED)


@nox.session(tags=["manual"])
def peers(session: nox.Session) -> None:
    """Check and time beside PyTorch and OpenVINO too, training included."""
    install(session, extras="onnxruntime", groups="torch openvino models")
    run_main_job(session)


@nox.session(tags=["x86", "gpu", "long"])
def cuda(session: nox.Session) -> None:
    """With a GPU, check and time beside torch.nn. Without one, compile kernels with CUDA 12."""
    if has_gpu():
        install(session, extras="cuda", groups="torch")
        precisions = [f"--precision={each}" for each in ("float32", "float16", "bfloat16")]
        job = ["run", "--impl", "cuda", "--also", "torch-cuda", "--out", f"{REPORTS}/cuda"]
        session.run("rnnbench", *job, *precisions, *session.posargs)
    else:
        # For sm_75 and sm_120. The `tests` session compiles for the others, with CUDA 13.
        install(session, extras="nvrtc12", groups="nvrtc12")
        session.run("pytest", "tests/rnnops/cuda/test_build.py", *session.posargs)


@nox.session(tags=["manual"])
def gate(session: nox.Session) -> None:
    """Judge the working tree against main, or against `-- --base REF`."""
    install(session, groups="torch")
    session.run("rnnbench", "gate", "--base", "main", "--out", f"{REPORTS}/gate", *session.posargs)


@nox.session(tags=["manual"])
def calibration(session: nox.Session) -> None:
    """Measure the gate on identical and on slowed code. It goes on where it was stopped."""
    install(session, groups="test torch")
    session.run("python", "-m", "rnnbench.gate.calibration", *session.posargs)


@nox.session(tags=["x86"])
def mutation(session: nox.Session) -> None:
    """Plant faults in the reference, and score how many the conformance suite catches and names."""
    install(session)
    session.run("python", "-m", "rnnbench.conformance.mutation", *session.posargs)


@nox.session(tags=["manual"])
def publish(session: nox.Session) -> None:
    """Add the last run, or `-- FILE [--push REMOTE]`, to the data branch, and build its site."""
    install(session)
    arguments = session.posargs or [f"{REPORTS}/results.json"]
    command = [f"{session.bin}/rnnbench", "publish", "--out", f"{REPORTS}/site", *arguments]
    # session.run would log the arguments, and a remote's URL may hold a token.
    if status := subprocess.call(command):
        session.error(f"rnnbench publish exited with {status}")


@nox.session(tags=["x86", "long"])
def package(session: nox.Session) -> None:
    """Install the wheel into empty environments, bare and with each extra, and run it there."""
    session.install(*requirements({"package"}))
    session.run("pytest", "ci/package", "--durations=0", *session.posargs)


@nox.session(tags=["alone"])
def tests(session: nox.Session) -> None:
    """Run the tests. Arguments after -- go to pytest."""
    groups = "test torch keras exporters openvino models checkpoints authors"
    install(session, extras="onnxruntime nvrtc safetensors keras mkl", groups=groups)
    repeated = "--ignore=tests/rnnbench/conformance/test_native.py"  # `gcc` checks all its cases
    session.run("pytest", *(session.posargs or [*IN_PARALLEL, repeated]))


@nox.session(tags=["x86"])
def browser(session: nox.Session) -> None:
    """Open the report in headless Chromium, at the widths of a desktop and a phone."""
    if not (chromium := first_installed(CHROMIUMS)):
        session.skip("not run: there is no Chromium; on Debian, `apt-get install chromium`")
    install(session, groups="test browser")
    test = "tests/rnnbench/report/test_browser.py"
    session.run("pytest", test, *session.posargs, env={"CHROMIUM": chromium})


@nox.session(tags=["x86"])
def lint(session: nox.Session) -> None:
    """Check the Python, its imports, the kernels' format, the workflows and the shell scripts."""
    session.install(*requirements({"lint"}))
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": "impls:harness"})
    files = (path for top in TREES for path in Path(top).rglob("*"))
    kernels = sorted(path for path in files if path.suffix in KERNEL_SUFFIXES)
    session.run("clang-format", "--dry-run", "--Werror", *kernels)
    actionlint, shellcheck = script_linters(session)
    # Given files, actionlint needs no git repository. It reads action.yml where gate.yml uses it.
    workflows = sorted(Path(".github/workflows").iterdir())
    session.run(actionlint, f"-shellcheck={shellcheck}", *workflows, external=True)
    files = (path for top in (".ci", "ci") for path in Path(top).rglob("*") if path.is_file())
    scripts = sorted(path for path in files if path.read_bytes().startswith(b"#!/usr/bin/env bash"))
    session.run(shellcheck, *scripts, external=True)


@nox.session(tags=["x86"])
def typecheck(session: nox.Session) -> None:
    """Check the source's types with mypy, strictly."""
    install(session, extras="onnx nvrtc", groups="typecheck torch")
    session.run("mypy", *session.posargs)
