"""The pages. Each needs no other file and no network, and has no script."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

import jinja2

from rnnbench import wording
from rnnbench.conformance.summary import needs
from rnnbench.report import (
    changes,
    charts,
    cudnn,
    glossary,
    headline,
    history,
    speed,
    summary,
    trend_chart,
)
from rnnbench.report.answer import answers
from rnnbench.report.chapter import Chapter, SiteVerdict
from rnnbench.report.claims import claims
from rnnbench.report.findings import over_limit
from rnnbench.report.marks import marks_for
from rnnbench.results import doubts, machines, standings
from rnnbench.results.outcomes import Outcome
from rnnbench.results.statistics import CONFIDENCE, typical
from rnnbench.text import without_controls


def render(
    chapters: Sequence[Chapter], sizes: Mapping[str, int], complete: bool = True
) -> dict[str, str]:
    """By file name. One machine is all on the index; several have a page each, written first.

    `sizes` are the bytes of the files to download. `complete` says that results.json holds every
    run of the history.
    """
    template = _environment(chapters).get_template("page.html")

    def page(name: str, shown: Sequence[Chapter]) -> str:
        facts = {"name": name, "chapters": shown, "verdict": SiteVerdict.of(shown)}
        return without_controls(template.render(facts, sizes=sizes, complete=complete))

    own = {each.page: [each] for each in chapters if len(chapters) > 1}
    return {name: page(name, shown) for name, shown in (own | {"index.html": chapters}).items()}


def _environment(chapters: Sequence[Chapter]) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("rnnbench.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    figures = (wording.duration, wording.ratio, wording.megabytes, wording.plural, wording.count)
    for function in (
        *figures,
        wording.factor,
        wording.percent,
        wording.listed,
        needs,
        geometric_mean,
        typical,
        over_limit,
    ):
        environment.filters[function.__name__] = function
    marks = marks_for(name for chapter in chapters for name in chapter.names)
    environment.globals.update(
        marks=marks,
        mark_numbers={name: number for number, name in enumerate(marks)},
        SiteVerdict=SiteVerdict,
        answers=answers,
        claims=claims,
        wording=wording,
        doubts=doubts,
        machines=machines,
        confidence=CONFIDENCE,
        Outcome=Outcome,
        changes=changes,
        charts=charts,
        cudnn=cudnn,
        glossary=glossary,
        headline=headline,
        history=history,
        speed=speed,
        standings=standings,
        summary=summary,
        trend_chart=trend_chart,
    )
    return environment
