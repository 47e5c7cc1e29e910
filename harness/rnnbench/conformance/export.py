"""A case as files that need only ONNX and NumPy, to send to whoever maintains a runtime."""

import io
import re
from pathlib import Path

import numpy as np

import rnnops
from rnnbench.files import write_atomically
from rnnbench.problems.case_arrays import problems_of
from rnnbench.problems.cases import Case
from rnnops import Precision
from rnnops.formats.onnx import why_not_onnx
from rnnops.reference.parts import named_arrays

_LONGEST_NAME = 200


def save_case(case: Case, precision: Precision, folder: Path) -> list[Path]:
    """Write TOKEN.npz and, if ONNX can express the RNN, TOKEN.onnx.

    The archive has the model's inputs under their names, any upstream gradients, the weights, and
    the float64 reference's results as expected_y, expected_h and so on.
    """
    problem = problems_of(case, precision)[0]
    dtype = "float64" if precision == "float64" else "float32"
    names = ("x", "h0", "c0", "lengths", "dy", "dh", "dc")
    given = dict(zip(names, (*problem.arguments, *(problem.upstream or ())), strict=False))
    for layer, directions in enumerate(problem.rnn.weights):
        for direction, weights in enumerate(directions):
            given |= {f"{name}[{layer}][{direction}]": a for name, a in weights.arrays().items()}
    arrays = {
        name: array if name == "lengths" else array.astype(dtype)
        for name, array in given.items()
        if array is not None
    }
    arrays |= {f"expected_{name}": each for name, each in named_arrays(*problem.solve()).items()}
    stem = re.sub(r"[^\w.-]", "_", case.token)[-_LONGEST_NAME:]  # a layer may have any name
    archive, model = folder / f"{stem}.npz", folder / f"{stem}.onnx"
    zipped = io.BytesIO()
    np.savez(zipped, **arrays)  # type: ignore[arg-type]
    write_atomically(archive, zipped.getvalue())
    if problem.rnn.extension or why_not_onnx(problem.rnn):
        return [archive]
    inputs = {name: name in arrays for name in ("h0", "c0", "lengths")}
    graph = rnnops.to_onnx(problem.rnn, precision=dtype, **inputs)
    write_atomically(model, graph.SerializeToString())
    return [archive, model]
