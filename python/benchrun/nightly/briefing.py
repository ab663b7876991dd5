"""An answer first and its evidence after, on a terminal or in a pull-request comment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TextIO

from benchrun.report import terminal
from benchrun.report.escaping import markdown_block, markdown_text, one_line
from benchrun.report.fitting import Line, fit
from benchrun.report.markdown import markdown_table
from benchrun.report.notes import Failure
from benchrun.report.table import Entry, Table, Tone

# GitHub refuses a comment of more than 65,536 characters. The rest is for the poster's own words.
_COMMENT_BYTES = 60_000
_COMMENT_ROWS = 50
_COMMENT_TEXT = 400
_STACK_LINES = 12


@dataclass
class Section:
    title: str
    table: Table
    is_urgent: bool = True
    """If not, a comment folds it away."""
    subjects: Sequence[Any] = ()
    """What each row is about, for a page that shows more of it."""


@dataclass
class Briefing:
    title: str
    headline: str
    tone: Tone
    facts: dict[str, str]
    notes: list[str]
    sections: list[Section]
    failures: list[Failure] = field(default_factory=list)
    tiles: list[tuple[str, str, Tone]] = field(default_factory=list)


def write_terminal(briefing: Briefing, stream: TextIO) -> None:
    terminal.print_lines(_lines(briefing, terminal.width_of(stream)), stream)


def _lines(briefing: Briefing, width: int) -> Iterator[Line]:
    margin = max(map(len, briefing.facts), default=0) + 1
    for name, text in briefing.facts.items():
        yield from terminal.labelled(f"{name:<{margin}}", text, width)
    for section in briefing.sections:
        yield from ([], [(one_line(section.title), "strong")])
        yield from fit(terminal.printable_table(section.table), width).lines
    for failure in briefing.failures:
        yield []
        yield from terminal.failure_lines(failure, width)
    for note in briefing.notes:
        yield []
        yield from terminal.wrapped(one_line(note), width, "", "warn")
    yield []
    yield from terminal.wrapped(one_line(briefing.headline), width, "", briefing.tone or "strong")


def write_markdown(briefing: Briefing, stream: TextIO) -> None:
    """Tables are cut short until it fits a comment. They have their worst rows first."""
    rows = _COMMENT_ROWS
    while len((text := "\n\n".join(_blocks(briefing, rows))).encode()) > _COMMENT_BYTES and rows:
        rows //= 2
    stream.write(text + "\n")


def _blocks(briefing: Briefing, rows: int) -> Iterator[str]:
    def text(content: str) -> str:
        return markdown_text(_cut(content))

    yield f"## {text(briefing.title)}"
    yield f"**{text(briefing.headline)}**"
    yield "\n".join(f"- **{name}:** {text(fact)}" for name, fact in briefing.facts.items())
    yield from (f"> {text(note)}" for note in briefing.notes[:10])
    for section in briefing.sections:
        table = section.table
        shown = [[Entry(_cut(e.text), *e[1:]) for e in row] for row in table.rows[:rows]]
        body = markdown_table(Table(table.columns, shown, table.keys))
        if left := len(table.rows) - len(shown):
            body += f"\n\nAnd {left:,} more: see `--format html` or `--format json`."
        if section.is_urgent:
            yield f"### {text(section.title)}\n\n{body}"
        else:
            yield f"<details><summary>{text(section.title)}</summary>\n\n{body}\n\n</details>"
    for failure in briefing.failures[: rows // 5]:
        yield f"### {text(failure.headline)}"
        yield "\n".join(f"- {text(name)}" for name in failure.names)
        stack = map(_cut, failure.stack.splitlines()[:_STACK_LINES])
        yield markdown_block("\n".join([_cut(failure.message), *stack]))
        if failure.rerun:
            yield markdown_block(failure.rerun, "sh")


def _cut(text: str) -> str:
    return text if len(text) <= _COMMENT_TEXT else text[: _COMMENT_TEXT - 3] + "..."
