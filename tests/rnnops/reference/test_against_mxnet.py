"""The reference, and the cuDNN vector, against what MXNet computed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import rnnops
from support.specimens import assert_all_close, oracle

FILES = sorted(Path(__file__).with_name("mxnet").glob("*.npz"))
WITH_GRADIENTS = [path for path in FILES if "projection" not in path.name]


def read(path):
    with np.load(path) as archive:
        data = dict(archive)
    rnn = rnnops.from_cudnn(
        data["params"],
        cell=str(data["mode"]),
        input_size=data["x"].shape[2],
        hidden_size=int(data["hidden_size"]),
        num_layers=int(data["num_layers"]),
        bidirectional=bool(data["bidirectional"]),
        projection_size=int(data.get("projection_size", 0)),
    )
    return rnn, [data.get(name) for name in ("x", "h0", "c0", "lengths")], data


def test_the_files_are_here():
    assert (len(FILES), len(WITH_GRADIENTS)) == (11, 10)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_outputs(path):
    rnn, given, data = read(path)
    assert_all_close(oracle(rnn)(*given), map(data.get, ("y", "hn", "cn")), 1e-5)


@pytest.mark.parametrize("path", WITH_GRADIENTS, ids=lambda path: path.stem)
def test_gradients(path):
    rnn, given, data = read(path)
    _, pullback = oracle(rnn).vjp(*given)
    *of_inputs, of_weights = pullback(*map(data.get, ("dy", "dhn", "dcn")))
    flat = rnnops.to_cudnn(replace(rnn, weights=of_weights))
    assert_all_close([*of_inputs, flat], map(data.get, ("dx", "dh0", "dc0", "dparams")), 1e-5)
