"""`python -m rnnbench.conformance.mutation`: the mutation score of the default suite."""

from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from rnnbench.conformance import Outcome, default_cases
from rnnbench.conformance.mutation import LEAST_NAMED, NAMEABLE_KINDS, Fault, faults, hunt
from rnnbench.conformance.trial import Trial
from rnnbench.exit_codes import ExitCode
from rnnops.implementation import PRECISIONS


def main(
    seed: Annotated[int, typer.Option(min=0)] = 0,
    precision: Annotated[
        str, typer.Option(help="Whose bounds to judge by. Lower ones must miss the subtle faults.")
    ] = "float32",
    kind: Annotated[list[str] | None, typer.Option(help="Plant only faults of this kind.")] = None,
) -> None:
    """Fail unless every planted fault gives wrong results that the suite catches."""
    chosen = [fault for fault in faults() if not kind or fault.kind in kind]
    if precision not in PRECISIONS[1:]:
        raise typer.BadParameter(f"--precision must be one of {', '.join(PRECISIONS[1:])}")
    if unknown := set(kind or ()) - {fault.kind for fault in chosen}:
        raise typer.BadParameter(f"no fault is of the kind {', '.join(sorted(unknown))}")
    trials = [Trial(case, precision) for case in default_cases(seed)]
    verdicts = []
    with threadpool_limits(1):
        control = hunt(Fault("control", "no fault", ()), trials)
        if control.failure:
            typer.echo(f"the unchanged copy fails {control.failure.token}")
            raise typer.Exit(ExitCode.BROKEN)
        for fault in chosen:
            verdict = hunt(fault, trials)
            verdicts.append(verdict)
            failure = verdict.failure
            found = f"{failure.outcome} in {failure.token}" if failure else "SURVIVED"
            cause = failure and failure.diagnosis and f"\n{'':<10}-> {failure.diagnosis}"
            typer.echo(f"{verdict.fault.kind:<10}{verdict.fault.name}: {found}{cause or ''}")
    # A mutant that merely raises shows a slip in its edit, not a sharp suite.
    caught = sum(bool(each.failure and each.failure.outcome is Outcome.WRONG) for each in verdicts)
    nameable = [each for each in verdicts if each.fault.kind in NAMEABLE_KINDS]
    unnamed = [each.fault.name for each in nameable if not each.named]
    named = len(nameable) - len(unnamed)
    typer.echo(f"\ncaught {caught} of {len(verdicts)} faults")
    typer.echo(f"named the cause of {named} of {len(nameable)} layout and option faults")
    for name in unnamed:
        typer.echo(f"  not named: {name}")
    if caught < len(verdicts) or named < LEAST_NAMED * len(nameable):
        raise typer.Exit(ExitCode.WRONG)


if __name__ == "__main__":
    typer.run(main)
