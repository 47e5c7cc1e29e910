"""What `--model` adds to `run` and `bench`, beside its workloads."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rnnbench.peers.names import CONVERTED, FROZEN
from rnnbench.problems.models import ModelOptions, Models, listing, read_models
from rnnbench.report.terminal import print_table
from rnnbench.results import Run
from rnnbench.results.records import LayerShare, ModelRecord
from rnnbench.roster import Roster, make_roster
from rnnbench.timing.plan import Effort
from rnnbench.timing.whole_model import run_whole

REFERENCE = "reference"


def listed(paths: Sequence[Path], options: ModelOptions, effort: Effort) -> Models:
    """What the model files hold. Their layers are shown now, before the long part of a run."""
    models = read_models(paths, options, lambda path: run_whole(path, options, effort))
    if models.layers:
        print_table(*listing(models))
    return models


def usual_precisions(models: Models) -> list[str]:
    """A quantised layer is timed as the model computes it, too."""
    runs_int8 = any(each.is_int8 for each in models.layers)
    trains = any(each.training for each in models.workloads)
    return ["float32", "int8"] if runs_int8 and not trains else ["float32"]


def usual_company(models: Models) -> list[str]:
    """What the owner of a PyTorch model would get from `convert`."""
    if not any(each.source == "PyTorch" for each in models.layers):
        return []
    return [CONVERTED] if any(each.training for each in models.workloads) else [CONVERTED, FROZEN]


def roster_for(models: Models, named: Sequence[str], also: Sequence[str]) -> Roster:
    return make_roster(named, also if named else [*also, *usual_company(models)])


def without_reference(roster: Roster) -> Roster:
    """Nobody would ship it, so it has no place in an answer about a model."""
    entrants = tuple(each for each in roster.entrants if each.implementation != REFERENCE)
    return replace(roster, entrants=entrants)


def with_models(run: Run, models: Models) -> Run:
    files = dict.fromkeys(each.file for each in models.layers)
    wholes = {f"{file}, as a whole": why for file, why in models.not_run.items()}
    return replace(
        run,
        models=tuple(_record(file, models) for file in files),
        omissions=run.omissions | models.omissions | wholes,
    )


def _record(file: str, models: Models) -> ModelRecord:
    layers = [each for each in models.layers if each.file == file]
    own = [each for each in models.workloads if any(each.model is one.rnn for one in layers)]
    record = ModelRecord(file, tuple(each.token for each in own))
    if not (whole := models.runs.get(file)) or own[0].training:
        return record
    shares = tuple(
        LayerShare(workload.token, "int8" if layer.is_int8 else "float32", each.calls, each.seconds)
        for layer in layers
        for each in layer.seen
        if (workload := models.workload_at(layer, each.steps, each.batch))
    )
    untimed = sum(each.seconds for each in whole.nodes) - sum(each.seconds for each in shares)
    return replace(
        record,
        seconds=whole.seconds,
        threads=whole.threads,
        inputs=whole.inputs,
        guessed=whole.guessed,
        layers=shares,
        untimed_seconds=round(untimed, 9),
    )
