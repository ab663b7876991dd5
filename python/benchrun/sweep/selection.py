"""Which cells a command means, and where they run. Nothing is started or written."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from benchrun.cell.isolation import landlock
from benchrun.errors import BenchrunError
from benchrun.machine import devices
from benchrun.machine.context import holds_context
from benchrun.machine.devices import Device
from benchrun.model.events import Note
from benchrun.model.header import SelectionInfo
from benchrun.model.suite import Row, Suite
from benchrun.suite import grid
from benchrun.suite.baseline import with_baseline
from benchrun.sweep.options import Options
from benchrun.sweep.plan import jobs


@dataclass(frozen=True, slots=True)
class Placed:
    row: Row
    position: int
    """That of its first cell, among the cells of all shards."""


class Selection:
    def __init__(
        self,
        suites: Sequence[Suite],
        options: Options,
        find: Callable[..., list[Device]] = devices.resolve,
    ) -> None:
        self.options, self.find = options, cache(find)
        loaded, self.notes = with_baseline(
            devices.assigned(suites, options.device), options.baseline
        )
        self.suites: list[Suite] = list({suite.path: suite for suite in loaded}.values())
        quick = set(filter(self.is_quick, loaded))
        if quick and options.quick is None:
            self.notes.append("on a CPU the default is --quick, the small grid; --full runs it all")
        expansion = grid.expand(loaded, quick=quick, sets=options.sets)
        self.notes += expansion.notes
        placed, self.total_cells = {}, 0
        for row in expansion.rows:
            placed[id(row)] = Placed(row, self.total_cells)
            self.total_cells += len(row.impls)
        rows = grid.shard(expansion.rows, *options.shard) if options.shard else expansion.rows
        self.rows = [placed[id(row)] for row in rows]

    def devices_of(self, suite: Suite) -> list[Device]:
        """Looked for only when needed, so that a login node can list a GPU's cells."""
        try:
            return self.find(suite.device, allow_mixed=self.options.allow_mixed_devices)
        except BenchrunError as error:
            if self.options.device is None and suite.device != "auto":
                error.add_note("a suite's `device` asks for it")
            raise

    def is_quick(self, suite: Suite) -> bool:
        if self.options.quick is not None:
            return self.options.quick
        return not str(suite.device).startswith("cuda") and self.devices_of(suite)[0].kind == "cpu"

    @cached_property
    def devices(self) -> list[Device]:
        """Those of all the suites, the CPU last."""
        found = {each.label: each for suite in self.suites for each in self.devices_of(suite)}
        return sorted(found.values(), key=lambda device: device.kind == "cpu")

    @property
    def title(self) -> str:
        return "+".join(suite.name for suite in self.suites)

    def describe(self) -> SelectionInfo:
        options = self.options
        chosen = {"baseline": options.baseline} if options.baseline else {}
        return SelectionInfo(
            quick=all(map(self.is_quick, self.suites)),
            sets=list(options.sets),
            overrides={**options.overrides, **chosen},
            tune=options.tune,
            shard=list(options.shard) if options.shard else None,
            cells=sum(len(placed.row.impls) for placed in self.rows),
            cells_in_all_shards=self.total_cells,
        )

    def vet(self) -> list[Note]:
        """Raises where an option cannot be honoured, and notes the settings that will mislead."""
        demand_confinable(self.options)
        suites = {placed.row.bench: placed.row.suite for placed in self.rows}
        settings = {bench: self.options.settings(bench) for bench in suites}
        notes = []
        for device in self.devices:
            _demand_open(device)
            if device.solitude:
                text = f"{device.label}: {device.solitude}; cells run one at a time, unpaired"
                notes.append(Note(text, is_warning=True))
        on_cpu = (s for b, s in settings.items() if self.devices_of(suites[b])[0].kind == "cpu")
        if any(each.timer in ("graph", "events") or each.cache == "cold" for each in on_cpu):
            notes.append(Note("on a CPU the timer is always wall, and the cache warm"))
        inherited = os.environ.get("TRITON_INTERPRET")
        envs = (jobs.cell_env(b, impl, each) for b, each in settings.items() for impl in b.impls)
        if any(env.get("TRITON_INTERPRET", inherited) == "1" for env in envs):
            text = (
                "TRITON_INTERPRET=1: Triton kernels will be checked, but their times will be the "
                "interpreter's and mean nothing; unset it to measure"
            )
            notes.append(Note(text, is_warning=True))
        return notes


def _demand_open(device: Device) -> None:
    if device.mode == "prohibited":
        raise BenchrunError(
            f"{device.label}: its compute mode admits no process; choose another with --device"
        )
    if device.mode == "exclusive" and holds_context(device):
        raise BenchrunError(
            f"{device.label} is in exclusive-process mode and this process holds it, so no cell "
            "could; start no CUDA here, and make the inputs in a function"
        )


def demand_confinable(options: Options) -> None:
    if options.confine and (obstacle := landlock.obstacle()):
        raise BenchrunError(f"--confine needs Landlock from Linux 6.7 or later, but {obstacle}")
