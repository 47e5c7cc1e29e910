"""`python -m rnnbench.conformance.mutation`: the mutation score of the default suite."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from rnnbench.conformance import Outcome, default_cases
from rnnbench.conformance.mutation import (
    LEAST_NAMED,
    NAMEABLE_KINDS,
    NO_FAULT,
    Fault,
    MutantResult,
    faults,
    hunt,
)
from rnnbench.conformance.mutation.claims import EVERYTHING, NARROWINGS, Narrowing, cases_for
from rnnbench.conformance.trial import Trial
from rnnbench.exit_codes import ExitCode
from rnnops.implementation import PRECISIONS


def main(
    seed: Annotated[int, typer.Option(min=0)] = 0,
    precision: Annotated[
        str, typer.Option(help="Whose bounds to judge by. Lower ones must miss the subtle faults.")
    ] = "float32",
    kind: Annotated[list[str] | None, typer.Option(help="Plant only faults of this kind.")] = None,
    claim: Annotated[
        list[str] | None,
        typer.Option(help=f"Only under this: {', '.join(each.name for each in NARROWINGS)}."),
    ] = None,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Give the case that caught each fault.")
    ] = False,
) -> None:
    """Fail unless the suite catches every planted fault that a kernel with each claim can show."""
    chosen = [fault for fault in faults() if not kind or fault.kind in kind]
    narrowings = [each for each in NARROWINGS if not claim or each.name in claim]
    if precision not in PRECISIONS[1:]:
        raise typer.BadParameter(f"--precision must be one of {', '.join(PRECISIONS[1:])}")
    if unknown := set(kind or ()) - {fault.kind for fault in chosen}:
        raise typer.BadParameter(f"no fault is of the kind {', '.join(sorted(unknown))}")
    if unknown := set(claim or ()) - {each.name for each in narrowings}:
        raise typer.BadParameter(f"there is no claim {', '.join(sorted(unknown))}")
    cases, trial_of = default_cases(seed), cache(partial(Trial, precision=precision))
    passed = True
    with threadpool_limits(1):
        for narrowing in narrowings:
            trials = list(map(trial_of, cases_for(narrowing, cases)))
            shown = [fault for fault in chosen if fault.can_show(narrowing)]
            results = list(_hunt_all(shown, trials, narrowing, verbose))
            caught = sum(map(_is_caught, results))
            typer.echo(
                f"{narrowing.name}: {len(trials)} cases caught {caught} of the {len(shown)} faults "
                f"that can show, of {len(chosen)}"
            )
            passed &= caught == len(shown)
            if narrowing is EVERYTHING:
                passed &= _are_named(results)
    if not passed:
        raise typer.Exit(ExitCode.WRONG)


def _hunt_all(
    chosen: Sequence[Fault], trials: Sequence[Trial], narrowing: Narrowing, verbose: bool
) -> Iterator[MutantResult]:
    @cache
    def control(trial: Trial) -> None:
        if hunt(NO_FAULT, [trial], narrowing).failure:
            typer.echo(f"{narrowing.name}: the unchanged copy fails {trial.case.token}")
            raise typer.Exit(ExitCode.BROKEN)

    for fault in chosen:
        explain = narrowing is EVERYTHING and fault.kind in NAMEABLE_KINDS
        result = hunt(fault, trials, narrowing, explain)
        if result.trial:
            control(result.trial)
        if verbose or not _is_caught(result):
            failure = result.failure
            found = f"{failure.outcome} in {failure.token}" if failure else "SURVIVED"
            cause = failure and failure.diagnosis and f"\n{'':<12}-> {failure.diagnosis}"
            typer.echo(f"  {fault.kind:<10}{fault.name}: {found}{cause or ''}")
        yield result


def _is_caught(result: MutantResult) -> bool:
    """A mutant that merely raises shows a slip in its edit, not a sharp suite."""
    return bool(result.failure and result.failure.outcome is Outcome.WRONG)


def _are_named(results: Sequence[MutantResult]) -> bool:
    nameable = [each for each in results if each.fault.kind in NAMEABLE_KINDS]
    unnamed = [each.fault.name for each in nameable if not each.named]
    named = len(nameable) - len(unnamed)
    typer.echo(f"  named the cause of {named} of {len(nameable)} layout and option faults")
    for name in unnamed:
        typer.echo(f"  not named: {name}")
    return named >= LEAST_NAMED * len(nameable)


if __name__ == "__main__":
    typer.run(main)
