"""The report: one page that needs no other file and no network."""

from collections.abc import Sequence

import jinja2

from rnnbench.conformance.outcomes import Outcome
from rnnbench.exit_codes import worst
from rnnbench.report import charts, wording
from rnnbench.report.findings import findings, omissions, tallies
from rnnbench.results import Run
from rnnbench.timing.standings import leagues


def render(runs: Sequence[Run]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rnnbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for function in (wording.duration, wording.ratio, wording.megabytes, wording.plural):
        environment.filters[function.__name__] = function
    code = worst(run.exit_code for run in runs)
    counted = [(number, tally) for number, run in enumerate(runs, 1) for tally in tallies(run)]
    return environment.get_template("index.html").render(
        runs=runs,
        code=code,
        verdicts=wording.VERDICTS,
        leagues=[
            (number, run, league) for number, run in enumerate(runs, 1) for league in leagues(run)
        ],
        tallies=counted,
        outcomes=[each for each in Outcome if any(tally.outcomes[each] for _, tally in counted)],
        findings=findings(runs),
        omissions=omissions(runs),
        speed_chart=charts.speed_chart,
        accuracy_chart=charts.accuracy_chart,
    )
