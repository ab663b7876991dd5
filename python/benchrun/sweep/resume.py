"""Which cells of a plan a run's folder already holds, and why the others must run."""

import functools
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from benchrun.cell.sources import digest
from benchrun.store.run import Record, Run, cell_key, has_failed
from benchrun.suite.spelling import listed
from benchrun.sweep.fingerprint import MEANINGS
from benchrun.sweep.plan import PlannedCell, PlannedRow
from benchrun.text import counted


@dataclass
class Remainder:
    rows: list[PlannedRow] = field(default_factory=list)
    kept: list[Record] = field(default_factory=list)
    others: list[Record] = field(default_factory=list)
    """What the folder holds of other grids."""
    notes: list[str] = field(default_factory=list)


def remainder(
    rows: Sequence[PlannedRow], run: Run, environment: dict[str, Any], *, retry_failed: bool
) -> Remainder:
    """A row that lacks only some cells keeps its baseline, as a partner that is not recorded."""
    judge = _Judge(run, environment, retry_failed)
    finished = {cell_key(record): record for record in run.cells}
    age = {cell_key(record): number for number, record in enumerate(run.lines)}
    left, reasons, missing = Remainder(), Counter[str](), []
    for row in rows:
        cells, baseline_reason, partner = [], None, None
        for index, cell in enumerate(row["cells"]):
            is_baseline = row["has_baseline"] and index == 0
            record = finished.pop(key := cell_key({**row, **cell}), None)
            reason = judge.reason(cell, record) if record else None
            if is_baseline and (reason or not record):
                baseline_reason = "the row's baseline runs again"
            elif record and not reason and record["status"] in ("ok", "wrong"):
                reason = baseline_reason
                # --set can run either without the other. Otherwise a baseline is written first.
                if partner is not None and not reason:
                    is_apart = record.get("baseline") is None or age[key] < age[partner]
                    reason = "it did not run beside the baseline's result" if is_apart else None
            if record and not reason:
                left.kept.append(record)
                if is_baseline and record["status"] == "ok":
                    partner = key
                    cells.append({**cell, "is_partner": True, "config": record.get("config")})
                continue
            cells.append(cell)
            if reason:
                reasons[reason] += 1
            else:
                missing.append(row)
        if not all(cell.get("is_partner") for cell in cells):
            has_baseline = row["has_baseline"] and cells[0]["impl"] == row["cells"][0]["impl"]
            left.rows.append({**row, "cells": cells, "has_baseline": has_baseline})
    left.notes = [f"resuming: {counted(len(left.kept), 'cell')} kept, {len(missing):,} missing"]
    left.notes += [f"running {counted(n, 'cell')} again: {why}" for why, n in reasons.items()]
    left.others = list(finished.values())
    if left.others:
        names = _changed_parameters(left.others, missing)
        why = f": the parameters changed ({listed(names)})" if names else ""
        left.notes.append(
            f"the folder keeps {counted(len(finished), 'cell')} not in this grid{why}"
        )
    return left


def _changed_parameters(dropped: Sequence[Record], missing: Sequence[PlannedRow]) -> list[str]:
    old, new = (
        {(row["bench"], key, repr(value)) for row in rows for key, value in row["params"].items()}
        for rows in (dropped, missing)
    )
    return sorted({key for _, key, _ in old ^ new}) if missing else []


class _Judge:
    def __init__(self, run: Run, environment: dict[str, Any], retry_failed: bool) -> None:
        self._folder, self._retry_failed = run.folder or Path(), retry_failed
        self._source_change = functools.cache(self._find_source_change)
        before = run.header.get("environment") or {}
        self._changes = [
            f"{name} {before.get(name)} to {environment[name]}"
            for name in ("python", "torch", "triton", "numpy", "cuda", "driver", "device")
            if before.get(name) != environment[name]
        ]

    def reason(self, cell: PlannedCell, record: Record) -> str | None:
        """Why a finished cell must run again, if it must."""
        then = record.get("fingerprint") or {}
        for name, now in cell["labels"]["fingerprint"].items():
            if then.get(name) != now:
                has_detail = name == "environment" and self._changes
                return MEANINGS[name] + (f" ({listed(self._changes)})" if has_detail else "")
        if record.get("sources") and (change := self._source_change(record["sources"])):
            return change
        return "--retry-failed" if self._retry_failed and has_failed(record) else None

    def _find_source_change(self, name: str) -> str | None:
        try:
            digests = dict(json.loads((self._folder / name).read_bytes()))
        except (OSError, ValueError, TypeError):
            return f"{name}, which lists the files that it ran, cannot be read"
        changed = [path for path, then in digests.items() if digest(path) != then]
        return f"{listed(changed)} changed" if changed else None
