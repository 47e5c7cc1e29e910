"""A script that judges with whichever rnnbench is on the path: its suite, timing and rules.

That is an older one, so this must know what every release calls the names that it uses.
"""

import json
import os
import sys
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace
from typing import Any

from rnnbench.conformance import Outcome, default_cases, run_suite
from rnnbench.gate import correctness
from rnnbench.gate.race import race
from rnnbench.gate.run import WORKLOADS
from rnnbench.gate.statistics import Design
from rnnbench.timing.checking import check
from rnnbench.timing.plan import Effort
from rnnops import InputError


def _either(today: str, up_to_0_3: str) -> Any:
    try:
        return resolve_name(f"rnnbench.{today}")
    except (ImportError, AttributeError):
        return resolve_name(f"rnnbench.{up_to_0_3}")


parse = _either("problems.workloads:parse", "timing.workloads:parse")
Contestant = _either("workers.worker:Contestant", "worker:Contestant")
Task = _either("timing.plan:Task", "timing.plan:Heat")
Runner = _either("timing.plan:Runner", "timing.plan:Lane")


def conform(base: Any, head: Any, options: dict[str, Any]) -> dict[str, Any]:
    def suite(side: Any, tokens: Any) -> Any:
        if not hasattr(Contestant, "environment"):
            os.environ.update(side.environment)
        if hasattr(correctness, "cases_with"):  # from 0.4.0 on, cases follow the claim
            chosen = correctness.cases_with(tokens, default_cases(options["seed"]))
            contestants = [_contestant(side)]
            return run_suite(contestants, cases=chosen, follow=True, diagnose=False, **options)
        cases = tokens and [each for each in default_cases(options["seed"]) if each.token in tokens]
        return run_suite([_contestant(side)], cases=cases, diagnose=False, **options)

    results, findings = correctness.judge(suite, base, head)
    passed = sum(each.outcome is Outcome.PASSED for each in results)
    regressions = [asdict(each) for each in findings.regressions]
    return {"cases": len(results), "passed": passed, "regressions": regressions}


def time(base: Any, head: Any, options: dict[str, Any]) -> dict[str, Any]:
    tokens = dict.fromkeys([*options["tokens"], *(WORKLOADS if options["usual"] else ())])
    workloads = []
    for token in tokens:
        with suppress(InputError):  # it is of a user's cell, or newer than base
            workloads.append(parse(token))
    workloads = [each for each in workloads if options["training"] or not each.training]
    if not workloads:
        return {"regressions": [], "comparisons": []}
    tasks = [Task(each, precision) for precision in options["precisions"] for each in workloads]
    before, after = (Runner(_contestant(side), options["runner_threads"]) for side in (base, head))
    effort = Effort(1, 0, options["timeout"], options["threads"], options["seed"])
    table = check([before, after], tasks, effort)
    design = Design(len(tasks) * options["impls"], options["error_rate"], options["floor"])
    comparisons = race(before, after, table, effort, design, options["budget"])
    findings = correctness.findings_in((table[each, before], table[each, after]) for each in tasks)
    return {
        "regressions": [asdict(each) for each in findings.regressions],
        "comparisons": [asdict(each) for each in comparisons],
    }


def _contestant(side: Any) -> Any:
    given = {
        "impl": side.impl,
        "source_root": Path(side.project),
        "environment": tuple(side.environment.items()),
    }
    return Contestant(**{e.name: given[e.name] for e in fields(Contestant) if e.name in given})


if __name__ == "__main__":
    file = Path(sys.argv[1])
    job, sides, options = json.loads(file.read_text())
    base, head = (SimpleNamespace(**each) for each in sides)
    file.write_text(json.dumps({"conform": conform, "time": time}[job](base, head, options)))
