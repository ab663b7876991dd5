"""A comparison, in each format."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

from benchrun.nightly import briefing
from benchrun.nightly.briefing import Briefing, Section
from benchrun.nightly.differences import environment_changes, table_in
from benchrun.nightly.findings import KINDS, Comparison, Finding
from benchrun.nightly.naming import (
    cell_columns,
    cell_entries,
    commit_of,
    date_of,
    measures,
    trimmed,
)
from benchrun.report import notes, overview
from benchrun.report.table import Column, Entry, Table, Tone
from benchrun.store.run import FORMAT_VERSION, Record, Run
from benchrun.text import counted, duration

_TITLES = {
    "broke": "New failures",
    "slower": "Slower",
    "unsure": "Unsure",
    "missing": "Missing",
    "failing": "Still failing",
    "fixed": "Fixed",
    "faster": "Faster",
    "added": "Added",
}
_TALLIED = {"failing": "still failing", "same": "unchanged"}
_TONES: dict[str, Tone] = {
    "broke": "bad",
    "slower": "bad",
    "unsure": "warn",
    "fixed": "good",
    "faster": "good",
}


def write(comparison: Comparison, form: str, stream: TextIO) -> None:
    if form == "json":
        stream.write(json.dumps(_document(comparison), allow_nan=False) + "\n")
    elif form == "html":
        from benchrun.nightly.pages import write_comparison

        write_comparison(
            comparison.findings, _brief(comparison, {**_TITLES, "same": "Unchanged"}), stream
        )
    elif form == "markdown":
        briefing.write_markdown(_brief(comparison, _TITLES), stream)
    else:
        briefing.write_terminal(_brief(comparison, _TITLES), stream)


def _brief(comparison: Comparison, titles: Mapping[str, str]) -> Briefing:
    old, new = comparison.old, comparison.new
    facts = {
        "old": _described(old),
        "new": _described(new),
        "device": overview.facts(new).get("device", "unknown"),
        "differs": "; ".join(environment_changes(old.header, new.header))
        or "no setting or version",
        "counted": f"changes of over {100 * comparison.threshold:g}% that also pass the noise",
        "noise": comparison.noise,
    }
    sections = [
        Section(f"{title}: {len(found):,}", _table(found), kind in ("broke", "slower"), found)
        for kind, title in titles.items()
        if (found := comparison.of_kind(kind))
    ]
    if comparison.imports:
        sections.append(Section("Imported files", _imports(comparison.imports), is_urgent=False))
    counts = Counter(finding.kind for finding in comparison.findings)
    tally = ", ".join(f"{counts[k]:,} {_TALLIED.get(k, k)}" for k in KINDS if counts[k])
    worse = counts["broke"] + counts["slower"]
    answer = f"{counted(worse, 'cell')} got worse" if worse else "Nothing got worse"
    if counts["unsure"] and not worse:
        answer = "Nothing is known to have got worse"
    broken = Run(new.header, [finding.cell for finding in comparison.of_kind("broke")], new.folder)
    return Briefing(
        f"{overview.title(new)}: new against old",
        f"{answer}. Of {counted(len(comparison.findings), 'cell')}: {tally}.",
        "bad" if worse else "warn" if counts["unsure"] else "good",
        facts,
        comparison.notes,
        sections,
        notes.failures(broken),
        [(f"{counts[k]:,}", _TALLIED.get(k, k), _TONES.get(k, "")) for k in KINDS if counts[k]],
    )


def _described(run: Run) -> str:
    commit, date = commit_of(run), date_of(run)
    parts = [str(run.folder or ""), date and f"{date} UTC", commit and f"commit {commit}"]
    return ", ".join(filter(None, parts))


def _table(findings: Sequence[Finding]) -> Table:
    numbers = measures("old", "new", "change", "95% interval", "fresh pairs")
    rows = [
        [*cell_entries(f.cell), _outcome(f.old), _outcome(f.new), *_change(f), Entry(_remark(f))]
        for f in findings
    ]
    return trimmed(Table([*cell_columns(), *numbers, Column("note", measure="note")], rows, 2))


def _outcome(cell: Record | None) -> Entry:
    if cell is None:
        return Entry()
    if cell["status"] == "ok" and cell.get("median_s") is not None:
        return Entry(duration(cell["median_s"]), cell["median_s"])
    return Entry(cell["status"], None, "dim" if cell["status"] in ("ok", "skipped") else "bad")


def _change(finding: Finding) -> list[Entry]:
    ratio, interval, pairs = finding.ratio, finding.interval, finding.pairs
    tone = _TONES.get(finding.kind, "")
    return [
        Entry(f"{ratio - 1:+.1%}", ratio, tone) if ratio else Entry(),
        Entry(" to ".join(f"{x - 1:+.1%}" for x in interval), interval[0]) if interval else Entry(),
        Entry(str(pairs), pairs) if pairs else Entry(),
    ]


def _remark(finding: Finding) -> str:
    old, new, remarks = finding.old or {}, finding.new or {}, [finding.remark]
    if new.get("status") == "skipped":
        remarks.append(notes.reason(new).partition("\n")[0])
    if finding.ratio:
        remarks += [
            f"other {name}" for name in ("config", "units") if old.get(name) != new.get(name)
        ]
        if table_in(new, "clocks").get("other_processes"):
            remarks.append("the card was shared")
    return "; ".join(filter(None, remarks))


def _imports(files: Sequence[Mapping[str, str | None]]) -> Table:
    """Files that are alike on both sides are told by folder, since a library has hundreds."""
    rows: list[tuple[str, str, str]] = []
    alike: dict[tuple[str, str, str], list[tuple[str, str]]] = {}
    for file in files:
        relation, old, new = str(file["relation"]), file["old"] or "", file["new"] or ""
        if relation == "differs":
            rows.append((relation, old, new))
        else:
            alike.setdefault((relation, _folder(old), _folder(new)), []).append((old, new))
    for (relation, old, new), paths in alike.items():
        several = (f"{relation} ({len(paths):,})", old, new)
        rows.append(several if paths[1:] else (relation, *paths[0]))
    entries = [
        [Entry(text) for text in ("" if side == "new" and old else relation, side, path)]
        for relation, old, new in rows
        for side, path in ([("both", old)] if old == new else [("old", old), ("new", new)])
        if path
    ]
    return Table([Column("content"), Column("side"), Column("path")], entries)


def _folder(path: str) -> str:
    site, marker, rest = path.rpartition("-packages/")
    if marker and "/" in rest:
        return f"{site}{marker}{rest.partition('/')[0]}/"
    return path and path.rpartition("/")[0] + "/"


def _document(comparison: Comparison) -> dict[str, Any]:
    def side(cell: Record | None) -> dict[str, Any] | None:
        if cell is None:
            return None
        return {name: cell.get(name) for name in ("status", "median_s", "failure")}

    old, new = comparison.old, comparison.new
    return {
        "format_version": FORMAT_VERSION,
        "worse": comparison.is_worse,
        "threshold_percent": round(100 * comparison.threshold, 9),
        **{
            name: {"folder": str(run.folder)}
            | {k: run.header.get(k) for k in ("started_at", "git")}
            for name, run in (("old", old), ("new", new))
        },
        "environment_changes": environment_changes(old.header, new.header),
        "notes": comparison.notes,
        "imports": comparison.imports,
        "cells": [
            {name: f.cell[name] for name in ("suite", "bench", "impl", "params")}
            | {"verdict": f.kind, "old": side(f.old), "new": side(f.new), "ratio": f.ratio}
            | {"ratio_ci": f.interval, "fresh_pairs": f.pairs, "note": _remark(f) or None}
            for f in comparison.findings
        ],
    }
