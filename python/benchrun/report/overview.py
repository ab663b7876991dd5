"""What stands above and below a run's tables: the card, versions and method, and the tally."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from benchrun.report import figures
from benchrun.report.benches import Bench
from benchrun.store.run import STATUSES, Record, Run
from benchrun.text import counted

_SOFTWARE = {"torch": "torch", "triton": "Triton", "cuda": "CUDA", "python": "Python"}


def title(run: Run) -> str:
    named = [suite.get("name") for suite in run.header.get("suites") or []]
    names = dict.fromkeys(filter(None, named + [cell["suite"] for cell in run.cells]))
    return ", ".join(names) or "benchrun"


def facts(run: Run) -> dict[str, str]:
    header = run.header
    environment, git = header.get("environment") or {}, header.get("git") or {}
    devices = _distinct(run.cells, "device") or [environment.get("device") or ""]
    driver = environment.get("driver")
    versions = [f"{name} {environment[k]}" for k, name in _SOFTWARE.items() if environment.get(k)]
    started = (header.get("started_at") or "")[:16].replace("T", " ")
    commit = (git.get("commit") or "")[:10]
    found = {
        "device": [*devices, driver and f"driver {driver}"],
        "versions": [*versions, header.get("benchrun") and f"benchrun {header['benchrun']}"],
        "method": _method(run),
        "run": [
            started and f"{started} UTC",
            commit and f"commit {commit}" + " with changes" * bool(git.get("dirty")),
            *_selection(header.get("selection") or {}),
        ],
    }
    joined = {name: ", ".join(filter(None, parts)) for name, parts in found.items()}
    return {name: text for name, text in joined.items() if text}


def subtitle(bench: Bench, run: Run) -> str:
    """The parameters that do not vary, and the method where it is not the whole run's."""
    parts = [figures.assignments(bench.fixed)]
    for name in ("timer", "cache"):
        own = _distinct(bench.cells, name)
        if len(own) == 1 and any(cell.get(name) not in (None, own[0]) for cell in run.cells):
            parts.append(f"{own[0]} {name}")
    return ", ".join(filter(None, parts))


def tally(run: Run) -> str:
    counts = Counter(cell["status"] for cell in run.cells)
    parts = [
        f"{counts[name]:,} {name}" for name in dict.fromkeys([*STATUSES, *counts]) if counts[name]
    ]
    text = f"{counted(len(run.cells), 'cell')}: {', '.join(parts)}." if parts else "No cells."
    if unchecked := sum(cell["status"] == "ok" and not cell.get("check") for cell in run.cells):
        text += f" {unchecked:,} unchecked."
    if left := run.missing:
        text += f" Unfinished: no result for {left:,} of {counted(run.planned, 'cell')}."
    return text


def _method(run: Run) -> list[str | None]:
    timed = [cell for cell in run.cells if cell["status"] == "ok"]
    parts: list[str | None] = [
        f"{' or '.join(used)} {name}"
        for name in ("timer", "cache")
        if (used := _distinct(timed, name))
    ]
    if counts := {len(cell["samples_s"]) for cell in timed if cell.get("samples_s")}:
        parts.append(f"{min(counts)} to " * (len(counts) > 1) + counted(max(counts), "sample"))
    repeats = max((len(cell.get("samples_per_repeat") or ()) for cell in timed), default=0)
    if repeats > 1:
        parts.append(f"from {repeats} processes a cell")
    rivals = [
        cell for cell in timed if cell.get("speedup") and cell["impl"] != cell.get("baseline")
    ]
    if rivals:
        apart = sum(cell.get("paired") is False for cell in rivals)
        parts.append(f"{counted(apart, 'cell')} unpaired" if apart else "impls timed in turns")
    return parts


def _selection(selection: dict[str, Any]) -> list[str | None]:
    shard = selection.get("shard")
    return [
        "quick grid" if selection.get("quick") else None,
        "tuned" if selection.get("tune") else None,
        f"shard {'/'.join(map(str, shard))}" if shard else None,
    ]


def _distinct(cells: Sequence[Record], name: str) -> list[str]:
    return list(dict.fromkeys(cell[name] for cell in cells if cell.get(name)))
