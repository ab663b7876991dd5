"""The `table` format: coloured on a terminal, and plain text anywhere else."""

import os
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TextIO

from benchrun.report import layout, notes, overview
from benchrun.report.benches import benches
from benchrun.report.escaping import one_line
from benchrun.report.fitting import Line, fit
from benchrun.report.table import Entry, Table
from benchrun.store.run import Run
from benchrun.text import printable

_DEFAULT_WIDTH = 100
_STYLES = {"strong": "bold", "good": "green", "bad": "bold red", "warn": "yellow", "dim": "dim"}
_IN_ASCII = str.maketrans({"µ": "u", "×": "x", "±": "~", "─": "-"})


def write(run: Run, stream: TextIO) -> None:
    print_lines(_report(run, width_of(stream)), stream)


def width_of(stream: TextIO) -> int:
    if not stream.isatty():
        return _DEFAULT_WIDTH
    return max(os.get_terminal_size(stream.fileno()).columns or _DEFAULT_WIDTH, 40)


def print_lines(lines: Iterable[Line], stream: TextIO) -> None:
    """Nothing is wrapped or cut, so a command survives pasting. The text must be printable."""
    pieces = [piece for line in lines for piece in (*_trimmed(line), ("\n", ""))]
    try:
        "µ×±─".encode(getattr(stream, "encoding", None) or "utf-8")
    except UnicodeEncodeError:
        pieces = [
            (text if tone == "verbatim" else text.translate(_IN_ASCII), tone)
            for text, tone in pieces
        ]
    if not stream.isatty():
        stream.write("".join(text for text, _ in pieces))
        return

    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.style import Style

    styles = {tone: Style.parse(style) for tone, style in _STYLES.items()}
    segments = Segments(Segment(text, styles.get(tone)) for text, tone in pieces)
    Console(file=stream).print(segments, end="", soft_wrap=True)


def printable_table(table: Table) -> Table:
    columns = [replace(c, title=one_line(c.title), group=one_line(c.group)) for c in table.columns]
    rows = [
        [e if e.text.isprintable() else Entry(one_line(e.text), *e[1:]) for e in row]
        for row in table.rows
    ]
    return Table(columns, rows, table.keys)


def _trimmed(line: Line) -> Line:
    while line and not line[-1][0].strip():
        line = line[:-1]
    return [*line[:-1], (line[-1][0].rstrip(), line[-1][1])] if line else line


def _report(run: Run, width: int) -> Iterator[Line]:
    for name, text in overview.facts(run).items():
        yield from labelled(f"{name:<9}", text, width)
    tables, left_out = [], []
    for bench in benches(run):
        yield []
        yield from labelled(one_line(bench.title) + " ", overview.subtitle(bench, run), width)
        for table in layout.text_tables(bench):
            fitted = fit(printable_table(table), width)
            yield []
            yield from fitted.lines
            left_out += fitted.left_out
            tables.append(Table([c for c in table.columns if c.title not in fitted.left_out], []))
    legend = layout.legend(tables, run.cells)
    if left_out:
        legend += f" No room for {', '.join(dict.fromkeys(left_out))}: see --format markdown."
    if legend:
        yield []
        yield from wrapped(legend, width, "", "dim")
    for label, found in (("skipped", notes.skips(run)), ("warning", notes.warnings(run))):
        for note in found:
            yield []
            yield [
                (label, "warn" if label == "warning" else "dim"),
                (": " + one_line(note.subject), ""),
            ]
            yield from wrapped(note.text, width, "  ")
    for failure in notes.failures(run):
        yield []
        yield from failure_lines(failure, width)
    yield []
    yield from wrapped(overview.tally(run), width, "", "strong")


def failure_lines(failure: notes.Failure, width: int) -> Iterator[Line]:
    yield [(one_line(failure.headline), "bad")]
    yield from ([(f"  {one_line(name)}", "strong")] for name in failure.names)
    yield from wrapped(failure.message, width, "  ")
    yield from ([(f"    {line}", "dim")] for line in printable(failure.stack).splitlines())
    if failure.log:
        yield [("  log: ", "dim"), (one_line(failure.log), "verbatim")]
    if failure.rerun:
        yield [("  to run the first again:" if failure.cells[1:] else "  to run it again:", "dim")]
        yield [(f"    {printable(failure.rerun)}", "verbatim")]


def labelled(label: str, text: str, width: int) -> Iterator[Line]:
    lines = _wrap(one_line(text), max(width - len(label) - 1, 30))
    yield [(label, "strong"), (f" {lines[0]}", "")]
    yield from ([(f"{'':{len(label)}} {line}", "")] for line in lines[1:])


def wrapped(text: str, width: int, indent: str, tone: str = "") -> Iterator[Line]:
    for paragraph in printable(text).splitlines():
        yield from ([(indent + line, tone)] for line in _wrap(paragraph, width - len(indent)))


def _wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False) or [""]
