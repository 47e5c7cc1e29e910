"""`python -m rnnbench.gate.calibration`, in the root of a clone. It goes on where it stopped."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from time import monotonic
from typing import Annotated

import typer

from rnnbench.files import write_atomically
from rnnbench.gate.calibration.trials import (
    GATE,
    LIMITS,
    PYTEST,
    SCENARIOS,
    WHOLE,
    GateTrial,
    TrialResult,
    every_trial,
    run_trial,
    time_default_gate,
)
from rnnbench.report.terminal import print_table
from rnnbench.results import codec


def main(
    state: Annotated[
        Path, typer.Option(help="The trials so far. Delete it to start again.")
    ] = Path("reports/local/gate-calibration.json"),
    seconds: Annotated[
        float, typer.Option(min=0, help="Start no trial after this long; 0 only prints the table.")
    ] = math.inf,
    only: Annotated[str, typer.Option(help="Run only the trials whose names hold this.")] = "",
) -> None:
    """Measure the gate, and pytest-benchmark's comparison, on identical and on slowed code."""
    deadline, done = monotonic() + seconds, _read(state)
    jobs: dict[str, Callable[[], TrialResult]] = {
        **{trial.name: partial(run_trial, trial) for trial in every_trial()},
        WHOLE: time_default_gate,
    }
    for name, job in jobs.items():
        if name not in done and only in name and monotonic() < deadline:
            done[name] = job()
            write_atomically(state, json.dumps(codec.encode(done), indent=1) + "\n")
            print(f"{name}: {done[name]}", flush=True)
    header = ["called slower", *(each.title for each in SCENARIOS), "median seconds"]
    print_table(header, list(rows(done)))
    if whole := done.get(WHOLE):
        print(f"The default gate took {whole.seconds:g} s{', undecided' * whole.undecided}.")
    print(f"{len(done)} of {len(jobs)} trials are done.")


def rows(done: Mapping[str, TrialResult]) -> Iterator[list[str]]:
    """Where a slowdown was planted, only that workload counts as a catch."""
    for judge, rules in ((GATE, [GATE]), (PYTEST, LIMITS)):
        trials = [each for each in every_trial() if each.judge == judge and each.name in done]
        groups = [[each for each in trials if each.scenario == one] for one in SCENARIOS]
        seconds = f"{median(done[each.name].seconds for each in trials):.1f}" if trials else ""
        for rule in rules:
            calls = ([_called(each, done[each.name].slower[rule]) for each in g] for g in groups)
            yield [rule if judge == GATE else f"{judge}, {rule}", *map(_share, calls), seconds]
        if judge == GATE:
            undecided = ([done[each.name].undecided for each in group] for group in groups)
            yield ["gate, undecided", *map(_share, undecided), ""]


def _called(trial: GateTrial, slower: tuple[str, ...]) -> bool:
    return trial.planted in slower if trial.planted else bool(slower)


def _share(answers: list[bool]) -> str:
    return f"{sum(answers)} of {len(answers)}"


def _read(state: Path) -> dict[str, TrialResult]:
    try:
        plain = json.loads(state.read_bytes()) if state.exists() else {}
        return dict(codec.decode(dict[str, TrialResult], plain, "trials"))
    except (OSError, ValueError) as error:
        raise typer.BadParameter(f"{state} cannot be read: {error}") from None


if __name__ == "__main__":
    typer.run(main)
