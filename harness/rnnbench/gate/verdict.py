"""From what was found, and what was accepted, to an exit code."""

import re
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from rnnbench.exit_codes import ExitCode, worst
from rnnbench.results.records import Comparison, GateRecord, Loss, Regression, Verdict

TRAILER = "Gate-Accept"
SUITE_WORD = "suite"

_CODES = {Verdict.SLOWER: ExitCode.SLOWER, Verdict.UNDECIDED: ExitCode.UNDECIDED}


def with_acceptances(record: GateRecord, acceptances: Sequence[str]) -> GateRecord:
    """An acceptance is `suite`, or a workload's token or a pattern for it, and then a reason."""
    subjects = {text: text.split()[0].rstrip(":,").lower() for text in acceptances if text.strip()}
    suite = next((text for text, subject in subjects.items() if subject == SUITE_WORD), "")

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
        replace(each, accepted=suite) if each.loss is Loss.SUITE else each
        for each in record.regressions
    )
    used = {each.accepted for each in comparisons} | {each.accepted for each in regressions}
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
    return worst([*codes, ExitCode.BROKEN if record.message else ExitCode.OK])
