"""The `html` format: a run as one page."""

import shlex
from typing import TextIO

from benchrun.report import figures, layout, notes, overview
from benchrun.report.benches import Bench, benches
from benchrun.report.details import detail
from benchrun.report.explorer import explorer
from benchrun.report.page import Detail, Page
from benchrun.report.roofline import rooflines
from benchrun.report.standings import standings
from benchrun.report.table import Column, Entry, Table, Tone
from benchrun.store.run import Run, has_failed

_OPEN_FAILURES = 20  # any more go in a table, which opens one at a time


def write(run: Run, stream: TextIO) -> None:
    page, every = Page(overview.title(run)), benches(run)
    page.heading("Summary")
    page.tiles(_tiles(run))
    if run.missing:
        page.text(overview.tally(run), "warn")
    page.text("\n".join(run.problems), "warn")
    page.facts(overview.facts(run))
    if every:
        page.table(standings(every))
    for bench in every:
        _bench(page, bench, run)
    if charts := list(rooflines(run.cells)):
        page.heading("Roofline")
        page.text(
            "Cells that declare both flops and bytes. Hover over a point for its name.", "dim"
        )
    for chart in charts:
        page.chart(chart)
    _failures(page, run)
    for title, found in (("Warnings", notes.warnings(run)), ("Skipped", notes.skips(run))):
        if found:
            page.heading(title)
        for note in found:
            page.heading(note.subject, minor=True)
            page.text(note.text)
    page.heading("Environment")
    page.facts(_environment(run))
    page.write(stream)


def _tiles(run: Run) -> list[tuple[str, str, Tone]]:
    ok = [cell for cell in run.cells if cell["status"] == "ok"]
    counts: list[tuple[int, str, Tone]] = [
        (len(ok), "ok", "good"),
        (sum(map(has_failed, run.cells)), "failed", "bad"),
        (sum(cell["status"] == "skipped" for cell in run.cells), "skipped", "dim"),
        (sum(not cell.get("check") for cell in ok), "ok but unchecked", "warn"),
        (sum(bool(cell.get("warnings")) for cell in run.cells), "with warnings", "warn"),
        (run.missing, "with no result", "warn"),
    ]
    return [
        (f"{count:,}", caption, tone if count else "")
        for count, caption, tone in counts
        if count or caption in ("ok", "failed")
    ]


def _bench(page: Page, bench: Bench, run: Run) -> None:
    page.heading(bench.title)
    page.text(overview.subtitle(bench, run))
    table = layout.cell_table(bench, by_measure=True)
    page.table(table, [list(map(detail, cells)) for cells in layout.cell_groups(bench)])
    legend = layout.legend([table], bench.cells)
    page.text(f"Click a row for its samples and details, or a title to sort. {legend}", "dim")
    if summary := layout.summary_table(bench):
        page.heading(f"Best and worst {bench.summarize}", minor=True)
        page.table(summary)
    if data := explorer(bench):
        page.widget("explorer", data)


def _failures(page: Page, run: Run) -> None:
    failures = notes.failures(run)
    if failures:
        page.heading("Failures", tone="bad")
    for failure in failures[:_OPEN_FAILURES]:
        page.heading(failure.headline, minor=True, tone="bad")
        page.text("\n".join(failure.names), "dim")
        page.text(failure.message)
        page.code(failure.stack)
        page.code(failure.rerun, command=True)
    if rest := failures[_OPEN_FAILURES:]:
        page.heading(f"{len(rest):,} more", minor=True, tone="bad")
        rows = [
            [Entry(notes.describe(f.cells)), Entry(f.headline, None, "bad"), Entry(f.message[:100])]
            for f in rest
        ]
        details = [
            [Detail(facts={"message": f.message}, code=f.stack), Detail(code=f.rerun)] for f in rest
        ]
        page.table(Table([*map(Column, ("cells", "failure", "message"))], rows, 1), details)


def _environment(run: Run) -> dict[str, str]:
    environment, git = run.header.get("environment") or {}, run.header.get("git") or {}
    found = {
        "command": shlex.join(run.header.get("command") or ()),
        **{name: environment.get(name) for name in ("host", "platform", "cores")},
        "variables": figures.assignments(environment.get("variables") or {}),
        **{name: git.get(name) for name in ("commit", "branch")},
        "run id": run.header.get("id"),
    }
    return {name: str(value) for name, value in found.items() if value}
