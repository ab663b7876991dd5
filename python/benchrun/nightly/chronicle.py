"""A history, in each format."""

import json
import math
import statistics
from collections import Counter
from typing import Any, TextIO

from benchrun.nightly import briefing
from benchrun.nightly.briefing import Briefing, Section
from benchrun.nightly.differences import environment_changes, table_in
from benchrun.nightly.history import Event, History, Track
from benchrun.nightly.naming import (
    cell_columns,
    cell_entries,
    commit_of,
    date_of,
    measures,
    trimmed,
)
from benchrun.report.table import Column, Entry, Table, Tone
from benchrun.store.run import FORMAT_VERSION
from benchrun.text import counted, duration

_TONES: dict[str, Tone] = {"broke": "bad", "slower": "bad", "fixed": "good", "faster": "good"}
_BARS, _PLAIN_BARS = "▁▂▃▄▅▆▇█", "_.-~=+*#"
_TREND_WIDTH = 16


def write(history: History, form: str, stream: TextIO) -> None:
    if form == "json":
        stream.write(json.dumps(_document(history), allow_nan=False) + "\n")
        return
    is_unicode = form == "html" or "utf" in (getattr(stream, "encoding", None) or "utf-8").lower()
    told = _brief(history, _BARS if is_unicode else _PLAIN_BARS)
    if form == "html":
        from benchrun.nightly.pages import write_history

        write_history(history, told, stream)
    elif form == "markdown":
        briefing.write_markdown(told, stream)
    else:
        briefing.write_terminal(told, stream)


def _brief(history: History, bars: str) -> Briefing:
    runs, tracks = history.runs, history.tracks
    events = sorted(((track, event) for track in tracks for event in track.events), key=_urgency)
    devices = list(dict.fromkeys(str(track.cell["device"]) for track in tracks))
    worse = {id(track) for track, e in events if e.stands and _TONES[e.kind] == "bad"}
    answer = (
        f"{counted(len(worse), 'cell')} got worse and stayed so"
        if worse
        else "No cell got worse and stayed so"
    )
    counts = Counter(event.kind for _, event in events)
    tally = ", ".join(f"{counts[kind]:,} {kind}" for kind in _TONES if counts[kind]) or "none"
    scope = f"{counted(len(tracks), 'cell')} over {counted(len(runs), 'run')}"
    sections = [Section(f"Cells: {len(tracks):,}", _cells(history, bars), False, tracks)]
    if events:
        sections[:0] = [
            Section("Runs where something began", _beginnings(history, [e for _, e in events])),
            Section(
                f"Steps: {len(events):,}", _steps(history, events), True, [t for t, _ in events]
            ),
        ]
    return Briefing(
        ", ".join(dict.fromkeys(track.cell["suite"] for track in tracks)) + ": history",
        f"{answer}. Steps in {scope}: {tally}.",
        "bad" if worse else "good",
        {
            "runs": f"{len(runs):,}, from {date_of(runs[0])} to {date_of(runs[-1])} UTC",
            "device": ", ".join(devices),
            "counted": f"steps of over {100 * history.threshold:g}% that also pass the noise",
        },
        history.problems,
        sections,
        tiles=[
            (f"{counts[kind]:,}", kind, tone if counts[kind] else "")
            for kind, tone in _TONES.items()
        ],
    )


def _urgency(each: tuple[Track, Event]) -> tuple[Any, ...]:
    event = each[1]
    size = abs(math.log(event.ratio or 1))
    return (not event.stands, list(_TONES).index(event.kind), -event.run, -size)


def _since(history: History, event: Event) -> list[Entry]:
    before, run = history.runs[event.previous], history.runs[event.run]
    commits = dict.fromkeys(commit_of(each, brief=True) for each in (before, run))
    span = "..".join(filter(None, commits))
    return [
        Entry(date_of(run), event.run),
        Entry(span + " again" * (len(commits) == 1 and bool(span))),
    ]


def _beginnings(history: History, events: list[Event]) -> Table:
    by_run: dict[tuple[int, int], list[Event]] = {}
    for event in events:
        by_run.setdefault((event.run, event.previous), []).append(event)
    rows = []
    for (run, previous), own in sorted(by_run.items(), reverse=True):
        counts = Counter(event.kind for event in own)
        tally = ", ".join(f"{counts[kind]:,} {kind}" for kind in _TONES if counts[kind])
        tone: Tone = "bad" if counts["broke"] or counts["slower"] else "good"
        changes = environment_changes(history.runs[previous].header, history.runs[run].header)
        folder = str(history.runs[run].folder)
        rest = [Entry(tally, len(own), tone), Entry(folder), Entry("; ".join(changes))]
        rows.append([*_since(history, own[0]), *rest])
    titles = ("started", "commits", "cells", "folder", "also changed")
    return trimmed(Table([Column(title, measure=title) for title in titles], rows, keys=1))


def _steps(history: History, events: list[tuple[Track, Event]]) -> Table:
    rows = [
        [
            *cell_entries(track.cell),
            Entry(f"{e.ratio - 1:+.1%}" if e.ratio else e.kind, e.ratio, _TONES[e.kind]),
            *map(_time, (e.before_s, e.after_s)),
            *_since(history, e),
            Entry("; ".join(filter(None, (e.remark, "" if e.stands else "undone since")))),
        ]
        for track, e in events
    ]
    words = [Column(title, measure=title) for title in ("since", "commits", "note")]
    return trimmed(Table([*cell_columns(), *measures("step", "before", "after"), *words], rows, 2))


def _cells(history: History, bars: str) -> Table:
    several = len({track.cell["device"] for track in history.tracks}) > 1
    rows = []
    for track in history.tracks:
        times_s, status = list(filter(None, track.times_s)), track.statuses[-1]
        ratio = times_s[-1] / times_s[0] if times_s[1:] else None
        failed = Entry(status, None, "dim" if status in ("ok", "skipped") else "bad")
        rows.append(
            [
                *cell_entries(track.cell),
                Entry(str(len(track.runs)), len(track.runs)),
                _time(times_s[0] if times_s else None),
                _time(track.times_s[-1]) if track.times_s[-1] else failed,
                Entry(f"{ratio - 1:+.1%}", ratio) if ratio else Entry(),
                Entry(_trend(track, history.threshold, bars)),
                Entry(str(track.cell["device"]) if several else ""),
            ]
        )
    words = [Column(title, measure=title) for title in ("trend", "device")]
    columns = [*cell_columns(), *measures("runs", "first", "latest", "change"), *words]
    return trimmed(Table(columns, rows, keys=2))


def _time(seconds: float | None) -> Entry:
    return Entry(duration(seconds), seconds) if seconds else Entry()


def _trend(track: Track, threshold: float, bars: str) -> str:
    """Its scale is at least four thresholds high, so that noise looks flat. An x has no time."""
    count, width = len(track.times_s), min(len(track.times_s), _TREND_WIDTH)
    parts = (track.times_s[i * count // width : (i + 1) * count // width] for i in range(width))
    levels = [
        math.log(statistics.median(known)) if (known := list(filter(None, part))) else None
        for part in parts
    ]
    known_levels = [level for level in levels if level is not None] or [0.0]
    low = min(known_levels)
    height = max(max(known_levels) - low, 4 * math.log1p(threshold), 1e-9)
    top = len(bars) - 1
    return "".join("x" if v is None else bars[round(top * (v - low) / height)] for v in levels)


def _document(history: History) -> dict[str, Any]:
    def told(event: Event) -> dict[str, Any]:
        return {
            "kind": event.kind,
            "run": event.run,
            "previous_run": event.previous,
            "commit": table_in(history.runs[event.run].header, "git").get("commit"),
            **{key: getattr(event, key) for key in ("length", "stands", "before_s", "after_s")},
            "note": event.remark or None,
        }

    return {
        "format_version": FORMAT_VERSION,
        "threshold_percent": round(100 * history.threshold, 9),
        "runs": [
            {"folder": str(run.folder)}
            | {key: run.header.get(key) for key in ("started_at", "git")}
            for run in history.runs
        ],
        "cells": [
            track.cell
            | {"runs": track.runs, "status": track.statuses, "median_s": track.times_s}
            | {"steps": list(map(told, track.events))}
            for track in history.tracks
        ],
        "problems": history.problems,
    }
