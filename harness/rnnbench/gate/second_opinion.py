"""Where a change touches the judging code or a cell's definition, base's judges head as well."""

import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

from rnnbench.gate import correctness
from rnnbench.gate.correctness import Suite
from rnnbench.gate.imports import SOURCE_ROOTS
from rnnbench.gate.processes import started
from rnnbench.gate.request import Request
from rnnbench.gate.sides import Side
from rnnbench.gate.verdict import code_of
from rnnbench.results import Run, codec
from rnnbench.results.records import Comparison, GateRecord, Loss, Regression, Verdict
from rnnops import BuildError

_SCRIPT = "rnnbench.gate.foreign_suite"  # it imports the gate, so it is only looked up
_BY_BASE = "as timed by base's code"


def by_bases_suite(
    record: GateRecord, precision: str, request: Request, base: Side, head: Side
) -> GateRecord:
    options = {name: getattr(request, name) for name in ("seed", "max_size", "timeout")}
    try:
        answer = _ask("conform", record, base, head, options | {"precision": precision})
    except BuildError as error:
        return _unable(record, precision, str(error))
    if not answer["passed"] and not answer["regressions"]:
        return _unable(record, precision, "head passed none of its cases")
    note = f"Head also ran the {answer['cases']} cases of base's suite in {precision}."
    return _with_regressions(replace(record, notes=(*record.notes, note)), _regressions_in(answer))


def by_bases_cells(record: GateRecord, suite: Suite, base: Side, head: Side) -> GateRecord:
    """`suite` is that of the cells whose definitions have changed, as base defines them."""
    results, findings = correctness.judge(suite, base, head)
    for precision in {each.precision for each in results}:
        note = f"Head also ran {len(results)} cases of base's definitions in {precision}."
        record = replace(record, notes=(*record.notes, note))
    return _with_regressions(record, findings.regressions)


def by_bases_timing(
    run: Run, record: GateRecord, request: Request, base: Side, head: Side
) -> GateRecord:
    """Each workload keeps the worse of its two verdicts."""
    names = ("precisions", "seed", "timeout", "threads", "error_rate", "floor", "budget")
    workloads = request.programme.workloads
    options = {name: getattr(request, name) for name in names} | {
        "tokens": [each.token for each in workloads if each.suite != "model"],
        "usual": request.usual_workloads,
        "training": "training" not in request.programme.omissions,
        "impls": len(request.impls),
        "runner_threads": request.threads if run.entrants[0].device == "cpu" else None,
    }
    try:
        answer = _ask("time", record, base, head, options)
    except BuildError as error:
        return _unable(record, request.precisions[0], str(error))
    comparisons = {(each.token, each.precision): each for each in record.comparisons}
    for plain in answer["comparisons"]:
        theirs = codec.decode(Comparison, plain, "comparison")
        ours = comparisons.get(key := (theirs.token, theirs.precision))
        if code_of(theirs) and not (ours and ours.verdict in (Verdict.SLOWER, theirs.verdict)):
            comparisons[key] = replace(theirs, message=_BY_BASE)
    notes = (*record.notes, "The workloads were also checked and timed by base's code.")
    record = replace(record, comparisons=tuple(comparisons.values()), notes=notes)
    return _with_regressions(record, _regressions_in(answer))


def _ask(job: str, record: GateRecord, base: Side, head: Side, options: dict[str, Any]) -> Any:
    """The judging process has base's harness and oracle. Each worker has its own side's rnnops."""
    sides = [
        {
            "name": side.name,
            "impl": side.former_name or record.implementation,
            "project": str(side.project),
            "environment": _with_harness_of(base, side),
        }
        for side in (base, head)
    ]
    file = base.tree.with_name("exchange.json")
    file.write_text(json.dumps([job, sides, options]))
    script = find_spec(_SCRIPT)
    assert script
    command = [sys.executable, "-P", str(script.origin), str(file)]
    with started(command, base.project, _with_harness_of(base, base)) as wait:
        wait(None)
    return json.loads(file.read_text())


def _with_harness_of(base: Side, side: Side) -> dict[str, str]:
    environment = side.environment(logged=False)
    harness, library = SOURCE_ROOTS
    paths = (base.tree / harness, side.tree / library, environment["PYTHONPATH"])
    return environment | {"PYTHONPATH": os.pathsep.join(map(str, paths))}


def _regressions_in(answer: dict[str, Any]) -> list[Regression]:
    return [codec.decode(Regression, each, "regression") for each in answer["regressions"]]


def _with_regressions(record: GateRecord, found: Sequence[Regression]) -> GateRecord:
    seen = {(each.token, each.precision) for each in record.regressions}
    new = (replace(e, loss=Loss.SUITE) for e in found if (e.token, e.precision) not in seen)
    return replace(record, regressions=(*record.regressions, *new))


def _unable(record: GateRecord, precision: str, cause: str) -> GateRecord:
    found = Regression(Loss.SUITE, "", precision, f"base's suite cannot run: {cause}")
    return replace(record, regressions=(*record.regressions, found))
