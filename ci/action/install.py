"""The action's second step: an environment that has rnnbench, and sees the job's packages.

The job's Python runs this, so it needs only the standard library. Its output is `python`.
"""

import os
import shlex
import site
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USAGE, BROKEN = 2, 4


def pip_arguments(extras: str, requirements: str) -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    known, named = project["optional-dependencies"], extras.replace(",", " ").split()
    if unknown := [each for each in named if each not in known]:  # pip would only warn
        raise ValueError(f"`extras` has {unknown[0]!r}; expected some of {', '.join(known)}")
    try:
        others = shlex.split(requirements)
    except ValueError as error:
        raise ValueError(f"`requirements` cannot be split into words: {error}") from None
    # In rnnbench's own repository, each side must import the library from its own copy.
    editable = ["--editable"] if Path.cwd() == ROOT else []
    return [*editable, f"{ROOT}[{','.join(named)}]" if named else str(ROOT), *others]


def make_environment(prefix: Path) -> None:
    """`system_site_packages` would pass over the job's own virtual environment."""
    venv.create(prefix, symlinks=True, with_pip=True)
    (packages,) = prefix.glob("lib/*/site-packages")
    theirs = [each for each in sys.path if each in (*site.getsitepackages(), site.USER_SITE)]
    lines = (f"import site; site.addsitedir({each!a})\n" for each in theirs)
    (packages / "zz-job.pth").write_text("".join(lines))  # read last, so what pip adds comes first


def main() -> int:
    try:
        arguments = pip_arguments(os.environ["INPUT_EXTRAS"], os.environ["INPUT_REQUIREMENTS"])
    except ValueError as error:
        print(f"error: the input {error}", file=sys.stderr)
        return USAGE
    prefix = Path(tempfile.mkdtemp(prefix="rnnbench-python-", dir=os.environ["RUNNER_TEMP"]))
    make_environment(prefix)
    python = prefix / "bin/python"
    if subprocess.call(
        [python, "-Pm", "pip", "install", "--disable-pip-version-check", *arguments]
    ):
        return BROKEN
    with Path(os.environ["GITHUB_OUTPUT"]).open("a") as outputs:
        print(f"python={python}", file=outputs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
