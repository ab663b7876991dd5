"""How cells and runs are named in the tables of `compare`, `ab` and `history`."""

from collections.abc import Mapping
from typing import Any

from benchrun.nightly.differences import table_in
from benchrun.report import figures
from benchrun.report.table import Column, Entry, Table
from benchrun.store.run import Run


def cell_columns() -> list[Column]:
    return [Column("row"), Column("impl")]


def cell_entries(cell: Mapping[str, Any]) -> list[Entry]:
    row = f"{cell['suite']}/{cell['bench']} {figures.assignments(cell['params'])}"
    return [Entry(row.rstrip()), Entry(cell["impl"])]


def measures(*titles: str) -> list[Column]:
    return [Column(title, numeric=True, measure=title) for title in titles]


def trimmed(table: Table) -> Table:
    """Without the columns that are empty."""
    used = [i for i in range(len(table.columns)) if any(row[i].text for row in table.rows)]
    rows = [[row[i] for i in used] for row in table.rows]
    return Table([table.columns[i] for i in used], rows, sum(i < table.keys for i in used))


def commit_of(run: Run, *, brief: bool = False) -> str:
    git = table_in(run.header, "git")
    commit = str(git.get("commit") or "")[:10]
    return commit and commit + ("*" if brief else " with changes") * bool(git.get("dirty"))


def date_of(run: Run) -> str:
    return str(run.header.get("started_at") or "")[:16].replace("T", " ")
