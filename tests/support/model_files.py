"""Model files for the tests: Darknet's golden ones, published ones, and damaged ones."""

import re
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import rnnops

DARKNET = Path(__file__).parents[1] / "rnnops/formats/darknet/golden"
DARKNET_NAMES = sorted(path.stem for path in DARKNET.glob("*.cfg"))


def darknet_files(name):
    """The arguments of `load_darknet`."""
    dialect = "alexeyab" if name.startswith("ab_") else "pjreddie"
    return DARKNET / f"{name}.cfg", DARKNET / f"{name}.weights", dialect


def darknet_golden(name):
    """The network, and Darknet's x and y with a batch of one."""
    with np.load(DARKNET / f"{name}.npz") as golden:
        return rnnops.load_darknet(*darknet_files(name)), golden["x"][:, None], golden["y"][:, None]


def published(distribution, file):
    """A file of an installed package, which is not imported."""
    try:
        return metadata.distribution(distribution).locate_file(file)
    except metadata.PackageNotFoundError:
        pytest.skip(f"{distribution} is not installed")


def refused(path, cause):
    """Expects a FormatError that names the file, and then the cause."""
    return pytest.raises(rnnops.FormatError, match=f"^{re.escape(str(path))}: .*{cause}")


def assert_survives_damage(path, read, rounds):
    """Overwrites, drops and repeats bytes of the file. `read` must succeed or blame it."""
    whole, generator, refusals = path.read_bytes(), np.random.default_rng(0), []
    for _ in range(rounds):
        damaged = bytearray(whole)
        for _ in range(generator.integers(1, 3)):
            start = int(generator.integers(len(damaged)))
            span = slice(start, start + int(generator.geometric(0.6)))
            overwritten = generator.bytes(len(damaged[span]))
            choices = [overwritten] * 6 + [b"\xff" * len(overwritten), b"", damaged[span] * 2]
            damaged[span] = choices[generator.integers(len(choices))]
        path.write_bytes(damaged if generator.random() < 0.95 else damaged[:start])
        try:
            read()
        except rnnops.FormatError as error:
            refusals.append(str(error))
    assert refusals
    assert all(each.startswith(str(path.parent)) and "\n" not in each for each in refusals)
