"""The HTML pages of a comparison and of a history."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TextIO

from benchrun.nightly.briefing import Briefing
from benchrun.nightly.findings import Finding
from benchrun.nightly.history import History, Track
from benchrun.nightly.naming import commit_of, date_of
from benchrun.report.chart import Axis, Chart, Series
from benchrun.report.notes import reason
from benchrun.report.page import Detail, Page
from benchrun.text import cell_name

_TIME = Axis("time", "seconds")
_CHARTS_UP_FRONT = 2
_MOST_UNCHANGED_WITH_SAMPLES = 1000  # beyond that, they are most of a page of many megabytes
_MOST_FAILURES = 100


def write_comparison(findings: Sequence[Finding], briefing: Briefing, stream: TextIO) -> None:
    page = _opened(briefing)
    series = []
    for kind in ("same", "slower", "faster", "unsure"):
        own = [f for f in findings if f.kind == kind and f.ratio and (f.old or {}).get("median_s")]
        if own:
            times_s, names = (
                [(f.old or {})["median_s"] for f in own],
                [cell_name(f.cell) for f in own],
            )
            label = "unchanged" if kind == "same" else kind
            series.append(Series(label, [f.ratio for f in own], times_s, "points", names))
    if series:
        x, y = Axis("old time", "seconds", log=True), Axis("new time over old", "ratio")
        page.chart(Chart("Every cell that was timed on both sides", series, x, y))
    is_large = sum(finding.kind == "same" for finding in findings) > _MOST_UNCHANGED_WITH_SAMPLES
    page.text("Click a changed cell's row for its samples.", "dim")
    _finish(page, briefing, lambda f: [] if is_large and f.kind == "same" else _samples(f), stream)


def _samples(finding: Finding) -> list[Detail]:
    sides = {"old": finding.old or {}, "new": finding.new or {}}
    series = [
        Series(name, cell["samples_s"], style="points")
        for name, cell in sides.items()
        if cell.get("samples_s")
    ]
    facts = {name: reason(cell) for name, cell in sides.items() if cell.get("failure")}
    chart = Chart("Samples", series, Axis("sample"), _TIME) if series else None
    return [Detail(cell_name(finding.cell), facts, chart)]


def write_history(history: History, briefing: Briefing, stream: TextIO) -> None:
    labels = [f"{date_of(run)[:10]} {commit_of(run)[:7]}".strip() for run in history.runs]
    tracks = {id(track): track for track in history.tracks}

    @functools.cache
    def chart(key: int) -> Chart:
        track = tracks[key]
        times_s: list[float | None] = [None] * len(labels)
        for run, time_s in zip(track.runs, track.times_s, strict=True):
            times_s[run] = time_s
        series = [Series("median", times_s)]
        if steps := [event for event in track.events if event.ratio]:
            levels_s = [steps[0].before_s] * len(labels)
            for step in steps:
                levels_s[step.run :] = [step.after_s] * (len(labels) - step.run)
            series.append(Series("level", levels_s, style="guide"))
        return Chart(cell_name(track.cell), series, y=_TIME, labels=labels)

    def details(track: Track) -> list[Detail]:
        return [Detail(chart=chart(id(track)))]

    page = _opened(briefing)
    stepped = (track for s in briefing.sections if s.is_urgent for track in s.subjects)
    worst = dict.fromkeys(id(track) for track in stepped if any(e.ratio for e in track.events))
    for key in list(worst)[:_CHARTS_UP_FRONT]:
        page.chart(chart(key))
    page.text("Click a cell's row for its chart.", "dim")
    _finish(page, briefing, details, stream)


def _opened(briefing: Briefing) -> Page:
    page = Page(briefing.title)
    page.heading("Summary")
    page.text(briefing.headline, briefing.tone)
    page.tiles(briefing.tiles)
    page.facts(briefing.facts)
    for note in briefing.notes:
        page.text(note, "warn")
    return page


def _finish(
    page: Page, briefing: Briefing, details: Callable[[Any], list[Detail]], stream: TextIO
) -> None:
    for section in briefing.sections:
        page.heading(section.title)
        page.table(section.table, list(map(details, section.subjects)) or None)
    if briefing.failures:
        page.heading("Stacks")
    for failure in briefing.failures[:_MOST_FAILURES]:
        page.heading(failure.headline, minor=True, tone="bad")
        page.text("\n".join(failure.names), "dim")
        page.text(failure.message)
        page.code(failure.stack)
        page.code(failure.rerun, command=True)
    if rest := briefing.failures[_MOST_FAILURES:]:
        page.text(f"And {len(rest):,} more: `benchrun report` on the new run has them all.")
    page.write(stream)
