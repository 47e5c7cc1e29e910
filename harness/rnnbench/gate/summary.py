"""A gate's runs as Markdown that opens with the verdict, and that reads well on a terminal too."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from rnnbench import wording
from rnnbench.conformance import Outcome
from rnnbench.conformance.summary import tally
from rnnbench.exit_codes import ExitCode, worst
from rnnbench.gate.verdict import LOSS_WORDS, TRAILER, advice, code_of
from rnnbench.results import Run
from rnnbench.results.coverage import Coverage
from rnnbench.results.outcomes import by_run
from rnnbench.results.records import Comparison, GateRecord, Loss, Regression, Verdict
from rnnbench.text import inert, one_line
from rnnbench.wording import plural

# GitHub drops a summary of a mebibyte without a word, so lists and quotations are cut short.
_MOST_ITEMS, _MOST_EXAMPLES, _LONGEST_QUOTE = 20, 5, 4000

_HEADLINES = {
    ExitCode.OK: "Passed",
    ExitCode.WRONG: "Failed: results are worse",
    ExitCode.SLOWER: "Failed: slower",
    ExitCode.BROKEN: "Broken",
    ExitCode.UNDECIDED: "Undecided: too noisy to tell",
}


def markdown(runs: Sequence[Run]) -> str:
    records = [(run, run.gate) for run in runs if run.gate]
    blocks = [f"# {_headline(runs)}"]
    for run, record in records:
        blocks += _blocks(run, record)
    return "\n\n".join(blocks) + "\n"


def _headline(runs: Sequence[Run]) -> str:
    code, records = worst(run.exit_code for run in runs), [run.gate for run in runs if run.gate]
    verdicts = Counter(each.verdict for record in records for each in record.comparisons)
    remarks = {
        "interrupted": any(run.partial for run in runs),
        "a new implementation was compared with nothing": any(each.first for each in records),
        "the implementation has not changed": all(each.unchanged for each in records),
        "with an accepted slowdown": any(c.accepted for r in records for c in r.comparisons),
        "with accepted failures": any(c.accepted for r in records for c in r.regressions),
        "the suite has changed": any(each.suite_changes for each in records),
        plural(verdicts[Verdict.NEW], "new workload"): verdicts[Verdict.NEW] > 0,
        "training was not timed": any("training" in run.omissions for run in runs),
    }
    said = "; ".join(remark for remark, holds in remarks.items() if holds)
    is_thin = code is ExitCode.UNDECIDED and any(each.barely_tested for each in records)
    return ("Undecided: barely tested" if is_thin else _HEADLINES[code]) + f" ({said})" * bool(said)


def _blocks(run: Run, record: GateRecord) -> Iterator[str]:
    yield f"## {_code(record.implementation)} against {record.base[:12]}: exit code {run.exit_code}"
    if record.message:
        yield _quote(record.message)
    for each in run.entrants:
        if declared := wording.declared(each.activation_error):
            yield f"{_code(each.implementation)} declares {declared}."
    if record.unchanged:
        yield (
            "Nothing that it is made from differs from base, so nothing was timed. "
            "`--always-time` times it all the same."
        )
    if record.first:
        yield "Base has no such implementation or cell, so head must simply be right."
    for loss in Loss:
        if found := [each for each in record.regressions if each.loss is loss]:
            yield from _regressions(loss, found)
    if record.comparisons:
        yield from _speed(run, record.comparisons)
    if record.suite_changes:
        yield "### Changes to the judging code, cells, known failures or settings"
        yield _list([_code(name) for name in record.suite_changes])
    if run.conformance:
        yield "### Conformance of head: " + tally((e.outcome for e in run.conformance), Outcome)
    for own in by_run(run.conformance):
        if gaps := Coverage.of(own).gaps:
            yield _quote("\n".join([f"in {own[0].precision}", *gaps]))
    if record.old_failures:
        yield f"Base fails these {len(record.old_failures)} too, so they do not count:"
        yield _list([_code(token) for token in record.old_failures])
    left_out = [f"Not timed: {what}. {why}" for what, why in run.omissions.items()]
    if notes := [*record.notes, *left_out]:
        yield "### Notes"
        yield _quote("\n".join(notes))


def _regressions(loss: Loss, found: Sequence[Regression]) -> Iterator[str]:
    extent = f": {plural(len(found), 'case')}" * (loss is not Loss.APPROXIMATION)
    yield f"### {loss.capitalize()}{extent}"
    if found[0].accepted:
        yield f"Accepted: {_code(found[0].accepted)}"
    elif loss in LOSS_WORDS:
        yield advice(LOSS_WORDS[loss])
    # Only the first failure of each kind is shrunk, so those are the ones to show.
    examples = sorted(found, key=lambda each: "\nshrunk: " not in each.message)[:_MOST_EXAMPLES]
    yield from (_quote(each.message) for each in examples)
    if len(found) > len(examples):
        yield f"The results file has the other {len(found) - len(examples)}."


def _speed(run: Run, comparisons: Sequence[Comparison]) -> Iterator[str]:
    yield "### Speed: " + tally((each.verdict for each in comparisons), Verdict)
    ordered = sorted(comparisons, key=lambda each: code_of(each) is ExitCode.OK)
    header = ["Workload", "Verdict", "Change in time", "Base", "Head", "Pairs", "Peak memory"]
    yield _table([header, *map(_row, ordered)])
    remarks = [
        f"{_name(each)}: "
        + (f"accepted: {_code(each.accepted)}" if each.accepted else _code(each.message))
        for each in comparisons
        if each.accepted or each.message
    ]
    if remarks:
        yield _list(remarks)
    floor, rate = (f"{100 * run.settings[name]:g}%" for name in ("floor", "error_rate"))
    yield (
        f"A change under {floor} does not count. The error rate is {rate} for the whole run. "
        f"Timed on {_code(run.machine.cpu)}, with {plural(int(run.settings['threads']), 'thread')}."
    )
    codes = {code_of(each) for each in comparisons}
    if ExitCode.SLOWER in codes:
        yield f"To accept a slowdown, add `{TRAILER}: WORKLOAD REASON` to a commit message."
    if ExitCode.UNDECIDED in codes:
        yield "To decide, use a quieter machine, a longer `--budget` or a higher `--floor`."


def _row(each: Comparison) -> list[str]:
    verdict = f"{each.verdict}, accepted" if each.accepted else str(each.verdict)
    peaks = (each.base_peak_bytes, each.head_peak_bytes)
    memory = " to ".join("?" if peak is None else wording.megabytes(peak) for peak in peaks)
    return [
        _name(each).replace("|", "\\|"),
        f"**{verdict}**" if code_of(each) or each.accepted else verdict,
        str(each.change) if each.change else "",
        *(
            wording.duration(time) if time else ""
            for time in (each.base_seconds, each.head_seconds)
        ),
        str(each.change.pairs) if each.change else "",
        "" if peaks == (None, None) else memory,
    ]


def _name(each: Comparison) -> str:
    return _code(each.token) + f" in {each.precision}" * (each.precision != "float32")


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)


def _list(items: Sequence[str]) -> str:
    more = [f"and {len(items) - _MOST_ITEMS} more"] * (len(items) > _MOST_ITEMS)
    return "\n".join(f"- {item}" for item in [*items[:_MOST_ITEMS], *more])


def _code(text: str) -> str:
    """Text from a user or a kernel goes only into code spans and blocks, where it stays text."""
    text = one_line(_shortened(text))
    ticks = _fence(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _quote(text: str) -> str:
    text = inert(_shortened(text))
    return f"{_fence(text, 3)}text\n{text}\n{_fence(text, 3)}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _shortened(text: str) -> str:
    return text[:_LONGEST_QUOTE] + "..." * (len(text) > _LONGEST_QUOTE)
