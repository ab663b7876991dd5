"""Skips, warnings and failures. Each is told once, however many cells share it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from benchrun.store.run import Record, Run, has_failed
from benchrun.text import cell_name, counted

_NAMED = 3


@dataclass
class Note:
    text: str
    cells: list[Record]

    @property
    def subject(self) -> str:
        return describe(self.cells)


@dataclass
class Failure:
    headline: str
    """The status, the phase, and how the process ended."""
    message: str
    stack: str
    rerun: str
    """Of the first cell, as is the log."""
    log: str
    cells: list[Record]

    @property
    def names(self) -> list[str]:
        if len(self.cells) <= _NAMED:
            return list(map(cell_name, self.cells))
        return [f"{describe(self.cells)}, the first being", cell_name(self.cells[0])]


def describe(cells: Sequence[Record]) -> str:
    """One cell by its name; more by their number, benches and impls."""
    if len(cells) == 1:
        return cell_name(cells[0])
    benches = _some([f"{cell['suite']}/{cell['bench']}" for cell in cells])
    return f"{counted(len(cells), 'cell')} of {benches} ({_some([c['impl'] for c in cells])})"


def _some(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _NAMED + 1:
        return f"{', '.join(names[:_NAMED])} and {len(names) - _NAMED} more"
    return ", ".join(names)


def reason(cell: Record) -> str:
    return (cell.get("failure") or {}).get("message") or "no reason was recorded"


def skips(run: Run) -> list[Note]:
    grouped: dict[str, list[Record]] = {}
    for cell in run.cells:
        if cell["status"] == "skipped":
            grouped.setdefault(reason(cell), []).append(cell)
    return [Note(*each) for each in grouped.items()]


def warnings(run: Run) -> list[Note]:
    grouped: dict[str, list[Record]] = {}
    for cell in run.cells:
        for text in dict.fromkeys(cell.get("warnings") or ()):
            grouped.setdefault(text, []).append(cell)
    return [Note(*each) for each in grouped.items()]


def failures(run: Run) -> list[Failure]:
    grouped: dict[Hashable, Failure] = {}
    for cell in filter(has_failed, run.cells):
        own = failure_of(cell, run)
        if (first := grouped.setdefault((own.headline, own.message, own.stack), own)) is not own:
            first.cells.append(cell)
    return list(grouped.values())


def failure_of(cell: Record, run: Run) -> Failure:
    told = cell.get("failure") or {}
    headline = cell["status"]
    if told.get("phase"):
        headline += f' in phase "{told["phase"]}"'
    if told.get("signal"):
        headline += f", {told['signal']}"
    elif told.get("exit_code") is not None:
        headline += f", exit code {told['exit_code']}"
    log = str(run.folder / cell["log"]) if run.folder and cell.get("log") else ""
    stack = (told.get("stack") or "").rstrip()
    return Failure(headline, reason(cell), stack, told.get("rerun") or "", log, [cell])
