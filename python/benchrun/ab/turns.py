"""Runs cells in pairs, old beside new, taking turns on the device."""

import tempfile
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchrun.ab.ledger import Ledger
from benchrun.ab.sides import Side
from benchrun.cli.progress import Progress
from benchrun.errors import BenchrunError
from benchrun.store.folder import claim
from benchrun.store.run import Record, cell_key
from benchrun.suite.pick import cell_values
from benchrun.sweep.drive import drive
from benchrun.sweep.plan import PlannedCell, PlannedRow, Planner
from benchrun.sweep.rerun import command
from benchrun.sweep.selection import Selection


class Stopped(Exception):
    def __init__(self, signal: int) -> None:
        self.signal = signal


@dataclass
class Pair:
    """One cell's records. Where both are timed, `new`'s speedup is over `old`."""

    old: Record | None = None
    new: Record | None = None


class Turns:
    def __init__(
        self, selection: Selection, old: Side, new: Side, folder: Path, again: Sequence[str]
    ) -> None:
        """`again` are the words of an `ab` against the same old side, with no suite."""
        self.ledgers = {side.name: Ledger(side, folder / side.name) for side in (old, new)}
        self._planner = Planner(selection.devices, selection.options, quick=selection.quick)
        self._tune = selection.options.tune
        self._rows: dict[Hashable, PlannedRow] = {}
        self._paths = {suite.name: str(suite.path) for suite in new.suites}
        for side in (new, old):
            self._plan(side, folder.resolve() / side.name, again)

    def _plan(self, side: Side, folder: Path, again: Sequence[str]) -> None:
        planner = self._planner.beside(side.interpreter)
        for placed in side.rows:
            planned = planner.row(placed)
            for cell in planned["cells"]:
                cell["log"] = str(folder / cell["log"])
                cell["labels"]["side"] = side.name
                name = placed.row.suite.name
                sets = [f"--set={word}" for word in cell_values(placed.row, cell["impl"])]
                cell["rerun_pair"] = command("ab", self._paths.get(name, name), *again, *sets)
                if side.name == "old":  # whose tree is gone by the time anyone reads this
                    del cell["rerun"]
                row = self._rows.setdefault(cell_key(planned | cell), {**planned, "cells": []})
                row["cells"].insert(0, cell)
                row["has_baseline"] = len(row["cells"]) == 2

    @property
    def keys(self) -> list[Hashable]:
        return list(self._rows)

    def take(self, keys: Iterable[Hashable]) -> dict[Hashable, Pair]:
        """In new fork servers, since cells of one server share its memory layout and hash seed."""
        rows = {key: self._rows[key] for key in keys}
        pairs = {key: Pair() for key in rows}
        plan = self._planner.to_json(list(rows.values()), tune=self._tune)
        with (
            tempfile.TemporaryDirectory(prefix="benchrun-ab-") as scratch,
            claim(Path(scratch)) as journal,
            _Scribe(list(rows.values()), self.ledgers, pairs, Path(scratch)) as scribe,
        ):
            outcome = drive(plan, journal, scribe)
        if outcome.error:
            raise BenchrunError(outcome.error)
        if outcome.stopped_by:
            raise Stopped(outcome.stopped_by)
        self._tune = False  # later pairs time the winners that the first one found
        for key, row in rows.items():
            for cell in row["cells"]:
                _keep_config(cell, pairs[key])
        return pairs


def _keep_config(cell: PlannedCell, pair: Pair) -> None:
    cell["config"] = getattr(pair, cell["labels"]["side"])["config"]


class _Scribe(Progress):
    """Hands each record to its side as it arrives, so that a stopped `ab` keeps what it has."""

    def __init__(
        self,
        rows: Sequence[PlannedRow],
        ledgers: dict[str, Ledger],
        pairs: dict[Hashable, Pair],
        scratch: Path,
    ) -> None:
        super().__init__(rows)
        self._ledgers, self._pairs, self._scratch = ledgers, pairs, scratch

    def finished(self, slot: str, records: list[Record]) -> None:
        shown = []
        for record in records:
            side = record.pop("side")
            self._ledgers[side].enter(record, self._scratch)
            setattr(self._pairs[cell_key(record)], side, record)
            name = f"{record['impl']} ({side})"
            shown.append({**record, "impl": name, "baseline": f"{record['impl']} (old)"})
        super().finished(slot, shown)
