"""From what was found, and what was accepted, to an exit code."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from rnnbench.exit_codes import ExitCode, worst
from rnnbench.results import Run
from rnnbench.results.records import Comparison, GateRecord, Loss, Regression, Verdict

TRAILER = "Gate-Accept"
SUITE_WORD = "suite"
LOSS_WORDS = {
    Loss.SUITE: SUITE_WORD,
    Loss.APPROXIMATION: "activation_error",
}  # no other is accepted

_OPEN = (ExitCode.OK, ExitCode.UNDECIDED)
_CODES = {Verdict.SLOWER: ExitCode.SLOWER, Verdict.UNDECIDED: ExitCode.UNDECIDED}


def advice(subject: str) -> str:
    return f"If this is intended, add `{TRAILER}: {subject} REASON` to a commit message."


def acceptance_of(words: Collection[str], acceptances: Sequence[str]) -> str:
    return next((text for text, subject in _subjects(acceptances).items() if subject in words), "")


def with_acceptances(
    record: GateRecord, acceptances: Sequence[str], spent: Collection[str] = ()
) -> GateRecord:
    """An acceptance is a loss's word, or a workload's token or a pattern for it, then a reason.

    Those that are `spent` have done their work already, on the settings.
    """
    subjects = _subjects(acceptances)
    by_loss = {loss: acceptance_of([word], acceptances) for loss, word in LOSS_WORDS.items()}

    def excuse(token: str) -> str:
        # A model's token may hold spaces, or brackets that a pattern would not match.
        spelled_out = re.compile(rf"\s*{re.escape(token)}[:,]?(\s|$)", re.IGNORECASE)
        matches = (
            text
            for text, subject in subjects.items()
            if spelled_out.match(text) or fnmatchcase(token.lower(), subject)
        )
        return next(matches, "")

    comparisons = tuple(
        replace(each, accepted=excuse(each.token)) if each.verdict in _CODES else each
        for each in record.comparisons
    )
    regressions = tuple(
        replace(each, accepted=by_loss[each.loss]) if each.loss in by_loss else each
        for each in record.regressions
    )
    used = {*spent, *(each.accepted for each in comparisons), *(e.accepted for e in regressions)}
    unused = [f"This acceptance excuses nothing: {text}" for text in subjects if text not in used]
    notes = (*record.notes, *unused)
    return replace(record, comparisons=comparisons, regressions=regressions, notes=notes)


def code_of(finding: Comparison | Regression) -> ExitCode:
    if finding.accepted:
        return ExitCode.OK
    if isinstance(finding, Comparison):
        return _CODES.get(finding.verdict, ExitCode.OK)
    return ExitCode.BROKEN if finding.loss is Loss.BROKEN else ExitCode.WRONG


def exit_code(record: GateRecord) -> ExitCode:
    codes = [*map(code_of, record.regressions), *map(code_of, record.comparisons)]
    codes += [ExitCode.UNDECIDED] * bool(record.barely_tested)
    return worst([*codes, ExitCode.BROKEN if record.message else ExitCode.OK])


def is_reached(run: Run) -> bool:
    """Whether a run is whole, or has found what no further work could undo."""
    found: list[Regression | Comparison] = []
    if run.gate:
        found = [*run.gate.regressions, *run.gate.comparisons]
    return not run.partial or any(code_of(each) not in _OPEN for each in found)


def _subjects(acceptances: Sequence[str]) -> dict[str, str]:
    return {text: text.split()[0].rstrip(":,").lower() for text in acceptances if text.strip()}
