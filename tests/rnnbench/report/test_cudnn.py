"""What the pages and the manual say of a GPU, against the stored run."""

import re
from collections import Counter
from pathlib import Path

import pytest

from rnnbench import results
from rnnbench.report.cudnn import Algorithm, algorithm, beside_float16, by_algorithm
from rnnbench.report.speed import boards
from rnnbench.results.outcomes import Outcome
from rnnbench.results.standings import left_out
from rnnbench.wording import duration, ratio
from support.pages import index_of, table_rows
from support.sample_runs import run_of, timed, untimed

ROOT = Path(__file__).parents[3]
MANUAL = ROOT / "docs/gpu.md"
PRECISIONS = ("float32", "float16", "bfloat16")
SUITES = {"latency": "latency", "batched": "batched", "training": "training", "shapes": "larger"}
CUDNN = {f"{each} kernels": "cuDNN" for each in PRECISIONS}
H100 = CUDNN | {"arch": "sm_90", "multiprocessors": "132"}


@pytest.mark.parametrize(
    ("token", "precision", "details", "expected"),
    [
        ("gru-t9-n1-i8-h192", "float32", H100, Algorithm.SMALL),
        ("gru-t9-n1-i8-h193", "float32", H100, Algorithm.STANDARD),
        ("gru-t9-n1-i8-h192-train", "float32", H100, Algorithm.MIXED),
        ("relu-t9-n1-i8-h256-train", "float32", H100, Algorithm.SMALL),
        ("lstm-t9-n4-i8-h64-ragged", "float32", H100, Algorithm.STANDARD),
        ("lstm-t9-n4-i8-h64-proj8", "float32", H100, Algorithm.STANDARD),
        ("lstm-t9-n8-i128-h256", "float16", H100, Algorithm.STATIC),
        ("lstm-t9-n8-i128-h256", "float32", H100, Algorithm.STANDARD),
        ("gru-t9-n8-i128-h256", "float16", H100, Algorithm.STANDARD),
        ("lstm-t9-n8-i128-h256", "float16", H100 | {"multiprocessors": "40"}, Algorithm.STANDARD),
        ("lstm-t9-n8-i128-h256", "float16", CUDNN, Algorithm.UNKNOWN),
        ("gru-t9-n8-i128-h256", "float16", CUDNN | {"arch": "sm_70"}, Algorithm.UNKNOWN),
        ("gru-t9-n1-i8-h8", "float32", {"float32 kernels": "PyTorch's own"}, Algorithm.UNKNOWN),
        ("speech.onnx:lstm-t9-n1", "float32", H100, Algorithm.UNKNOWN),
    ],
)
def test_the_algorithm_follows_pytorchs_rules(token, precision, details, expected):
    assert algorithm(token, precision, details) is expected


def test_a_page_names_what_is_left_out_of_a_mean():
    both = (timed("native", "a", 1), timed("torch", "a", 2))
    assert "No implementation or workload was left out" in index_of(run_of(*both)).text
    lacking = [
        *(timed("native", "b", 1), untimed("torch", "b", Outcome.WRONG)),
        *(untimed("native", "c", Outcome.CRASHED), timed("torch", "c", 1)),
        timed("native", "d", 1),
    ]
    text = index_of(run_of(*both, *lacking)).text
    assert "was left out." not in text
    assert "3 workloads are left out of a mean" in text
    assert "leaves out b: torch has no time (wrong)" in text
    assert "leaves out c: native has no time (crashed)" in text
    assert "d, from native's mean for Small batches: torch was not run on it" in text
    assert "cuDNN" not in text


@pytest.fixture(scope="module")
def stored():
    (run,) = results.load(ROOT / "reports/gpu-h100.json")
    return run, {(each.ranking.suite, each.ranking.precision): each for each in boards(run)}


def test_the_stored_runs_page_says_what_its_figures_compare_with(stored):
    text = index_of(stored[0]).text
    assert "torch-cuda is torch.nn on the GPU" in text
    assert re.search(r"standard algorithm: 3\.60. on 4 .* small cells: 0\.91. on 3 ", text)
    assert re.search(r"Beside torch-cuda in float16: 7\.96., wins 7 of 7; without lstm-t40", text)


def part(board, kind):
    mean = by_algorithm(board, "cuda").get(kind)
    return f"{ratio(mean.speedup)} ({mean.workloads})" if mean else ""


def test_the_manuals_figures_are_those_of_the_stored_run(stored):
    (run, found), expected = stored, []

    def cell(own):
        return f"{duration(own.seconds)}, {ratio(own.speedup) if own.speedup else 'cuDNN wrong'}"

    for suite, title in SUITES.items():
        own = [found[suite, each] for each in PRECISIONS]
        for rows in zip(*(board.ranking.rows for board in own), strict=True):
            cells = (cell(row.standings["cuda"]) for row in rows)
            expected.append([f"`{rows[0].workload.token}`", *cells])
        for board in own:
            mean = board.ranking.means["cuda"]
            kinds = (Algorithm.STANDARD, Algorithm.SMALL, Algorithm.STATIC)
            whole = f"{ratio(mean.speedup)} ({mean.workloads})"
            expected.append(
                [title, board.ranking.precision, whole, *(part(board, k) for k in kinds)]
            )
        mean = beside_float16(own[-1]).ranking.means["cuda"]
        whole = f"{ratio(mean.speedup)} ({mean.workloads})"
        expected.append([title, "bfloat16, beside float16", whole, "", "", ""])
    written = [row for row in table_rows(MANUAL) if re.search(r"\d\.\d\d\W", "".join(row))]
    assert sorted(written) == sorted(expected)

    manual = MANUAL.read_text(encoding="utf-8")
    for board in found.values():
        for token in left_out(board.ranking, "cuda"):
            assert f"| `{token}` | {board.ranking.suite}, {board.ranking.precision} |" in manual
    for name, precision in {(each.implementation, each.precision) for each in run.conformance}:
        own = [e for e in run.conformance if (e.implementation, e.precision) == (name, precision)]
        counts = Counter(each.outcome for each in own)
        order = (Outcome.PASSED, Outcome.WRONG, Outcome.UNJUDGED, Outcome.UNSUPPORTED)
        assert [f"`{name}`", precision, *(str(counts[e]) for e in order)] in table_rows(MANUAL)
