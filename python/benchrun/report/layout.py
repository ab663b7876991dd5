"""A bench as tables: its cells, with any axis spread across columns, and its summary."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from benchrun.report import figures
from benchrun.report.benches import Bench
from benchrun.report.measures import LEGEND, RATES, Measure, measures, status
from benchrun.report.summary import summarize
from benchrun.report.table import Column, Entry, Table
from benchrun.store.run import Record, could_not_start
from benchrun.suite.values import identity
from benchrun.text import duration

_MOST_SIDES = 2


def text_tables(bench: Bench, *, by_measure: bool = False) -> list[Table]:
    """For a format that does not scroll.

    Where a spread axis has many values, only time and speedup are spread, above the plain table.
    A workload that never started has no table: its one failure says all that is known.
    """
    if all(map(could_not_start, bench.cells)):
        return []
    spread = cell_table(bench, by_measure=by_measure)
    tables = [spread]
    if bench.spread is not None and len(bench.values(bench.spread)) > _MOST_SIDES:
        kept = [at for at, c in enumerate(spread.columns) if c.measure in ("", "time", "speedup")]
        rows = [[row[at] for at in kept] for row in spread.rows]
        brief = Table([spread.columns[at] for at in kept], rows, spread.keys)
        tables = [brief] * (len(kept) > spread.keys) + [cell_table(replace(bench, spread=None))]
    return [*tables, *filter(None, [summary_table(bench)])]


def cell_groups(bench: Bench) -> list[list[Record]]:
    """The cells in each line of `cell_table`."""
    if bench.spread is None:
        return [[cell] for cell in bench.cells]
    return bench.split(bench.others(bench.spread))


def cell_table(bench: Bench, *, by_measure: bool = False) -> Table:
    """With `by_measure`, a spread axis's values stand together under each measure.

    That suits a table which scrolls: what is compared stays in view however wide the rest is.
    """
    shown, axis = measures(bench.cells), bench.spread
    if axis is None:
        rows = [
            _keys(cell, bench.varying) + [each.entry(cell) for each in shown]
            for cell in bench.cells
        ]
        columns = _key_columns(bench, bench.varying) + [each.column for each in shown]
        return Table(columns, rows, len(bench.varying) + 1)
    names, values = bench.others(axis), bench.values(axis)
    runs = [list(run) for _, run in itertools.groupby(shown, lambda each: each.column.measure)]
    if by_measure:
        pairs = [(value, each) for run in runs for value in values for each in run]
    else:
        pairs = [(value, each) for value in values for each in shown]
    columns = _key_columns(bench, names)
    for value, each in pairs:
        column, setting = each.column, figures.assignments({axis: value})
        if by_measure:
            group = next(m.column.title for m in shown if m.column.measure == column.measure)
            title = figures.word(value) if isinstance(value, str) else setting
            columns.append(replace(column, title=column.title and title, group=group))
        else:
            columns.append(replace(column, group=setting))
    rows = []
    for cells in cell_groups(bench):
        at = {identity(cell["params"].get(axis)): cell for cell in cells}
        sides = (_side(each, at.get(identity(value))) for value, each in pairs)
        rows.append([*_keys(cells[0], names), *sides])
    return Table(columns, rows, len(names) + 1)


def _side(measure: Measure, cell: Record | None) -> Entry:
    if cell is None:
        return Entry()
    if measure.column.measure == "time" and cell["status"] != "ok":
        return status(cell)  # the status column may lie in a later part of a split table
    return measure.entry(cell)


def summary_table(bench: Bench) -> Table | None:
    """Leaves out the impls that were timed at no value."""
    summary = summarize(bench)
    timed = [row for row in summary["rows"] if row["ratio"]] if summary else []
    if summary is None or not timed:
        return None
    axis = summary["axis"]
    names, values = bench.others(axis), bench.values(axis)
    over = f"speedup over {figures.assignments({axis: summary['first']})}"
    columns = _key_columns(bench, names)
    for end in ("best", "worst"):
        columns += [Column(axis, True, end, end), Column("time", True, end, end)]
    columns.append(Column("worst/best", True, measure="ratio"))
    columns += [Column(figures.word(v), True, over, f"value {i}") for i, v in enumerate(values)]
    rows = []
    for row in timed:
        entries = _keys(row, names)
        for end in ("best", "worst"):
            entries += [_value(row[end]), Entry(duration(row[f"{end}_s"]), row[f"{end}_s"])]
        entries.append(Entry(figures.ratio(row["ratio"]), row["ratio"]))
        at = {identity(each["value"]): each for each in row["values"]}
        rows.append(entries + [_over_first(at.get(identity(value))) for value in values])
    return Table(columns, rows, len(names) + 1)


def _over_first(each: Record | None) -> Entry:
    if each is None:
        return Entry()
    if speedup := each["speedup_over_first"]:
        return Entry(figures.ratio(speedup), speedup)
    return Entry() if each["status"] == "ok" else status(each)


def legend(tables: Sequence[Table], cells: Sequence[Record]) -> str:
    """What the columns of these tables mean."""
    shown = dict.fromkeys(column.measure for table in tables for column in table.columns)
    meanings = {title: meaning for measure, (title, meaning) in LEGEND.items() if measure in shown}
    against = {cell["check"].get("against") for cell in cells if cell.get("check")}
    if "error" in meanings and "baseline" in against:
        unless = " where a case has no reference" if "reference" in against else ""
        meanings["error"] += f", against the baseline's output{unless}"
    sentences = [f"{title}: {meaning}." for title, meaning in meanings.items()]
    metrics = (name.removeprefix("metrics.") for name in shown if name.startswith("metrics."))
    if own := [name for name in metrics if name not in RATES]:
        sentences.append(f"{', '.join(own)}: from the workload.")
    return " ".join(sentences)


def _key_columns(bench: Bench, names: Sequence[str]) -> list[Column]:
    numeric = [all(map(figures.is_number, bench.values(name))) for name in names]
    return [*map(Column, names, numeric), Column("impl")]


def _keys(cell: Mapping[str, Any], names: Sequence[str]) -> list[Entry]:
    return [*(_value(cell["params"].get(name)) for name in names), Entry(cell["impl"])]


def _value(value: Any) -> Entry:
    if value is None:
        return Entry()
    return Entry(figures.word(value), value if figures.is_number(value) else None)
