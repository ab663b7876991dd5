"""A run's cells, bench by bench, with what varies in each."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

import tomli

from benchrun.store.run import Record, Run
from benchrun.suite.values import identity


@dataclass
class Bench:
    suite: str
    name: str
    cells: list[Record]
    fixed: dict[str, Any]
    """The parameters that are the same in every cell."""
    varying: list[str]
    spread: str | None = None
    summarize: str | None = None
    tables: list[set[str]] = field(default_factory=list)
    """For each table axis, the parameters that it sets."""

    @property
    def title(self) -> str:
        return f"{self.suite}/{self.name}"

    def values(self, name: str) -> list[Any]:
        """Those that a parameter takes, in the grid's order."""
        found = (cell["params"].get(name) for cell in self.cells)
        return list({identity(value): value for value in found}.values())

    def axes(self) -> list[list[str]]:
        """The varying parameters, with those of one table axis together."""
        grouped: dict[int | str, list[str]] = {}
        for name in self.varying:
            table = next((at for at, names in enumerate(self.tables) if name in names), name)
            grouped.setdefault(table, []).append(name)
        return list(grouped.values())

    def others(self, axis: str) -> list[str]:
        """The varying parameters, less `axis` and those that its tables set along with it."""
        mates = {name for names in self.tables if axis in names for name in names}
        count = len(self.values(axis))
        tied = {name for name in mates if len(self.split([axis, name], by_impl=False)) == count}
        return [name for name in self.varying if name != axis and name not in tied]

    def split(self, names: Iterable[str], *, by_impl: bool = True) -> list[list[Record]]:
        """Groups the cells that agree in these parameters. Impls of one row stay neighbours."""
        names = list(names)
        rows: dict[Hashable, dict[str, list[Record]]] = {}
        for cell in self.cells:
            row = rows.setdefault(tuple(identity(cell["params"].get(n)) for n in names), {})
            row.setdefault(cell["impl"] if by_impl else "", []).append(cell)
        return [group for row in rows.values() for group in row.values()]


def benches(run: Run) -> list[Bench]:
    grouped: dict[tuple[str, str], list[Record]] = {}
    for cell in run.cells:
        grouped.setdefault((cell["suite"], cell["bench"]), []).append(cell)
    layouts = _layouts(run.header)
    return [_bench(*key, cells, layouts.get(key, {})) for key, cells in grouped.items()]


def _bench(suite: str, name: str, cells: list[Record], layout: dict[str, Any]) -> Bench:
    bench = Bench(suite, name, cells, {}, [], tables=layout.get("tables", []))
    names = dict.fromkeys(param for cell in cells for param in cell["params"])
    for param in names:
        first, *more = bench.values(param)
        if more:
            bench.varying.append(param)
        else:
            bench.fixed[param] = first
    # --set, or an early stop, can leave an axis with one value.
    if layout.get("spread") in bench.varying:
        bench.spread = layout["spread"]
    if layout.get("summarize") in bench.varying:
        bench.summarize = layout["summarize"]
    return bench


def _layouts(header: dict[str, Any]) -> dict[tuple[str, str], dict[str, Any]]:
    layouts = {}
    for suite in header.get("suites") or []:
        tables = _table_axes(suite.get("text") or "")
        for index, bench in enumerate(suite.get("benches") or []):
            own = tables[index] if index < len(tables) else []
            layouts[suite.get("name"), bench.get("name")] = bench | {"tables": own}
    return layouts


def _table_axes(text: str) -> list[list[set[str]]]:
    """Records are flat, so only the suite's text tells which parameters one axis sets."""
    try:
        return [
            [
                {name for table in values for name in table}
                for section in ("axes", "quick")
                for values in bench.get(section, {}).values()
                if isinstance(values, list) and all(isinstance(v, dict) for v in values)
            ]
            for bench in tomli.loads(text)["bench"]
        ]
    except (ValueError, KeyError, TypeError, AttributeError):
        return []
