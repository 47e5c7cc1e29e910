"""The figures of the README and of docs/results.md are those of the stored run."""

from collections import Counter
from pathlib import Path

import pytest

from rnnbench import results
from rnnbench.report import glossary
from rnnbench.report.speed import boards, flags, record
from rnnbench.results.outcomes import Outcome
from rnnbench.results.standings import Decision
from rnnbench.wording import duration, factor, percent, ratio
from support.pages import table_rows

ROOT = Path(__file__).parents[3]
INFERENCE = ("latency", "batched")
LOWER = ("int16", "bfloat16", "int8")


class Figures:
    """Each method gives the rows of one table."""

    def __init__(self, run):
        self.run = run
        self.two, self.one = (
            {(e.ranking.suite, e.ranking.precision): e for e in (b.fairest for b in found)}
            for found in (boards(run), boards(run, 1))
        )
        self.suites = [suite for suite, precision in self.two if precision == "float32"]

    def mean(self, suite, precision="float32", name="native"):
        return self.two[suite, precision].ranking.means[name]

    def summary(self, suite, precision):
        mean = self.mean(suite, precision)
        bounds = f"{factor(mean.interval.low)} to {factor(mean.interval.high)}"
        alone = self.one[suite, precision].ranking.means["native"]
        said = ", ".join(record(mean).values())
        return [f"{ratio(mean.speedup)} ({bounds})", ratio(mean.least), said, ratio(alone.speedup)]

    def means(self):
        for suite in self.suites:
            yield [f"{title(suite)} (`{suite}`)", *self.summary(suite, "float32")]

    def lower_precisions(self):
        for precision in LOWER:
            for suite in INFERENCE:
                own = self.two[suite, precision].timed("native").values()
                error = max(each.measurement.error for each in own)
                yield [precision, title(suite), *self.summary(suite, precision), f"{error:.1g}"]

    def variants(self):
        for name in self.two["latency", "float32"].builds:
            means = (self.mean(suite, name=name) for suite in INFERENCE)
            said = (f"{ratio(e.speedup)}: {', '.join(record(e).values())}" for e in means)
            yield [f"`{name}`", *said]

    def workloads(self, *suites):
        for row in (e for suite in suites for e in self.two[suite, "float32"].ranking.rows):
            own, peer = row.standings["native"], row.standings[row.best_peer]
            doubts = [*flags(own.measurement, own), *["padded"] * peer.padded]
            yield [
                f"`{row.workload.token}`",
                duration(own.seconds),
                f"{duration(peer.seconds)}, `{row.best_peer}`",
                ", ".join([ratio(own.speedup), *doubts]),
                percent(own.share),
            ]

    def not_won(self):
        for threads, found in ((2, self.two), (1, self.one)):
            for (_, precision), board in found.items():
                for token, own in board.timed("native").items():
                    if own.speedup and own.decision is not Decision.WIN:
                        bounds = f"{factor(own.interval.low)} to {factor(own.interval.high)}"
                        figure = f"{ratio(own.speedup)} ({bounds})"
                        yield [f"`{token}`", precision, str(threads), figure, own.decision]

    def conformance(self):
        for name in ("native", *self.two["latency", "float32"].ranking.peers):
            own = (each for each in self.run.conformance if each.implementation == name)
            counts = Counter(each.outcome for each in own if each.precision == "float32")
            failed = sum(count for outcome, count in counts.items() if outcome.is_failure)
            others = counts[Outcome.CONVENTION], counts[Outcome.UNSUPPORTED]
            yield [f"`{name}`", *map(str, (counts[Outcome.PASSED], failed, *others))]

    def readme(self):
        for suite in (*INFERENCE, "training", "streaming", "sweep", "modern"):
            means = [self.mean(suite, e) for e in ("float32", "int16") if (suite, e) in self.two]
            yield [title(suite), *[*(ratio(each.speedup) for each in means), ""][:2]]


def title(suite):
    return glossary.suite(suite).title


@pytest.fixture(scope="module")
def figures():
    (run,) = results.load(ROOT / "reports/cpu-zen5.json")
    return Figures(run)


def test_the_run_is_whole_and_of_a_clean_commit(figures):
    run = figures.run
    assert (run.partial, run.commit.dirty, run.exit_code) == (False, False, 0)


def test_the_tables_of_the_results_are_the_runs(figures):
    shown = (*INFERENCE, "training", "ragged", "streaming", "modern", "modern training")
    expected = [
        *figures.means(),
        *figures.lower_precisions(),
        *figures.not_won(),
        *figures.variants(),
        *figures.conformance(),
        *figures.workloads(*shown),
    ]
    assert table_rows(ROOT / "docs/results.md") == expected


def test_so_is_the_readmes(figures):
    written = [row for row in table_rows(ROOT / "README.md") if not row[0].startswith("[")]
    assert written == [*figures.readme()]
