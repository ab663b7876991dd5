"""A run, finished or not. `benchrun.Run` is its public face."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchrun.model.header import Header
from benchrun.model.result import Result


@dataclass(frozen=True)
class Run:
    header: Header
    results: Sequence[Result]
    """The one that stands for each cell, in the order of the grid."""
    folder: Path | None = None
    problems: Sequence[str] = ()
    """What could not be read."""
    lines: Sequence[Result] = field(default=(), compare=False)
    """Every sound line of the journal, in the order of writing, if the run was read from one."""

    @property
    def planned(self) -> int:
        """How many cells the latest start's grid has."""
        return self.header.selection.cells

    @property
    def missing(self) -> int:
        """How many of those have no result."""
        return max(self.planned + (self.header.cells_of_other_grids or 0) - len(self.results), 0)

    @property
    def has_failure(self) -> bool:
        return any(result.has_failed for result in self.results)


def standing(results: Iterable[Result]) -> list[Result]:
    """Each cell's last result, in the order of the grid. A row stays whole where grids mix."""
    latest = {result.key: result for result in results}
    rows: dict[Hashable, list[Result]] = {}
    in_order = sorted(latest.items(), key=lambda item: item[1].position or 0)
    for (suite, bench, _, params), result in in_order:
        rows.setdefault((suite, bench, params), []).append(result)
    return [result for row in rows.values() for result in row]
