"""Which cells a command means, and where they run. Nothing is started or written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from benchrun.suite import grid
from benchrun.suite.loader import load_suite
from benchrun.suite.model import Row, Suite
from benchrun.sweep import devices
from benchrun.sweep.devices import Device
from benchrun.sweep.options import Options


@dataclass(frozen=True, slots=True)
class Placed:
    row: Row
    position: int
    """That of its first cell, among the cells of all shards."""


class Selection:
    def __init__(self, names: Sequence[str], options: Options) -> None:
        self.options = options
        loaded = [load_suite(name) for name in names]
        self.suites: list[Suite] = list({suite.path: suite for suite in loaded}.values())
        self._choice = devices.choice_for(self.suites, options.device)
        self.notes = [] if options.device else devices.follower_notes(self.suites)
        self.quick = self._is_quick()
        expansion = grid.expand(loaded, quick=self.quick, sets=options.sets)
        self.notes += expansion.notes
        placed, self.total_cells = {}, 0
        for row in expansion.rows:
            placed[id(row)] = Placed(row, self.total_cells)
            self.total_cells += len(row.impls)
        rows = grid.shard(expansion.rows, *options.shard) if options.shard else expansion.rows
        self.rows = [placed[id(row)] for row in rows]

    @cached_property
    def devices(self) -> list[Device]:
        """Looked for only when needed, so that a login node can list a GPU's cells."""
        return devices.resolve(self._choice, allow_mixed=self.options.allow_mixed_devices)

    @property
    def cell_count(self) -> int:
        return sum(len(placed.row.impls) for placed in self.rows)

    def describe(self) -> dict[str, Any]:
        """As `run.json` holds it."""
        options = self.options
        return {
            "quick": self.quick,
            "sets": list(options.sets),
            "overrides": dict(options.overrides),
            "tune": options.tune,
            "shard": options.shard and list(options.shard),
            "cells": self.cell_count,
            "cells_in_all_shards": self.total_cells,
        }

    def _is_quick(self) -> bool:
        if self.options.quick is not None:
            return self.options.quick
        if self._choice.startswith("cuda") or self.devices[0].kind == "cuda":
            return False
        self.notes.append("on a CPU the default is --quick, the small grid; --full runs it all")
        return True
