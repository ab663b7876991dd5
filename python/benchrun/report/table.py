"""A table's content, apart from how the terminal, Markdown or a page draws it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

Tone: TypeAlias = Literal["", "good", "bad", "warn", "dim"]


class Entry(NamedTuple):
    text: str = ""
    value: float | None = None
    """What it sorts by, if not by its text."""
    tone: Tone = ""


@dataclass(frozen=True)
class Column:
    title: str
    numeric: bool = False
    group: str = ""
    """A heading that it shares with its neighbours, such as one value of a spread axis."""
    measure: str = ""
    """Columns of one measure stay together where a table is split."""
    optional: bool = False
    """It may be left out of a table that is too wide."""


@dataclass
class Table:
    columns: list[Column]
    rows: list[list[Entry]]
    keys: int = 0
    """How many of the first columns name a row."""
