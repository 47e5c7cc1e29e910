"""Says what this Python lacks for ci/gpu, and how to bring it to a machine with no network."""

import platform
import re
import shlex
import sys
import tomllib
from importlib import metadata
from pathlib import Path

PROJECT = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text())
ONLY_TO_READ_RESULTS = ("msgspec",)
BESIDES = ("ml-dtypes>=0.5", "pytest>=8")


def is_met(requirement: str) -> bool:
    name, _, least = requirement.partition(">=")
    try:
        return name in ONLY_TO_READ_RESULTS or _numbers(metadata.version(name)) >= _numbers(least)
    except metadata.PackageNotFoundError:
        return False


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def command(missing: list[str]) -> str:
    """For this machine's Python and processor, wherever it is run."""
    # A later NumPy would come with some, and CuPy might refuse it.
    pins = [f"numpy=={metadata.version('numpy')}"] if is_met("numpy>=2") else []
    tags = (f"manylinux{each}_{platform.machine()}" for each in ("2014", "_2_28"))
    options = ["--only-binary=:all:", "--python-version={}.{}".format(*sys.version_info)]
    options += [f"--platform={tag}" for tag in tags]
    return shlex.join(["pip", "install", "--target=.gpu-packages", *options, *missing, *pins])


def main() -> int:
    missing = [each for each in (*PROJECT["project"]["dependencies"], *BESIDES) if not is_met(each)]
    if missing:
        advice = "Run this in the checkout on a machine with the network, and bring .gpu-packages:"
        print(f"This Python lacks {', '.join(missing)}.\n{advice}", file=sys.stderr)
        print(f"  {command(missing)}", file=sys.stderr)
    return 4 if missing else 0


if __name__ == "__main__":
    sys.exit(main())
