"""Writes the plan that the core runs. rust/core/src/plan.rs is its reader."""

import copy
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias

from benchrun.store.folder import slug
from benchrun.store.run import cell_key
from benchrun.suite.choices import parse_choices
from benchrun.suite.model import Bench, Row, Settings, Workload
from benchrun.sweep import fingerprint, jobs
from benchrun.sweep.devices import Device
from benchrun.sweep.options import Options
from benchrun.sweep.rerun import rerun_command
from benchrun.sweep.selection import Placed
from benchrun.sweep.tuned import read_winners

PlannedRow: TypeAlias = dict[str, Any]
PlannedCell: TypeAlias = dict[str, Any]

_PROBES = Path(__file__).with_name("probes.py")
# Not in a graph, where a copy becomes a memcpy node and reaches two thirds of an H200's bandwidth.
_PROBE_SETTINGS = Settings(timeout_s=60.0, timer="events", cache="warm")
# A pure read beats a copy by a tenth, and fp8 doubles bf16. A CPU's ceilings are far rougher.
_HEADROOM = {"cuda": (1.25, 2.5), "cpu": (4.0, 16.0)}
# Raise it when unchanged code would read another time, so that `--resume` mixes no two methods.
_GPU_TIMERS_REVISION = 2


class Planner:
    """Rows share jobs and fork servers, which this numbers as it meets them."""

    def __init__(self, devices: Sequence[Device], options: Options, *, quick: bool) -> None:
        self._devices, self._options, self._quick = devices, options, quick
        self._kind = devices[0].kind
        self._environment = fingerprint.of_environment(devices)
        self._chosen = parse_choices(options.sets, option="--set")
        self._winners = read_winners(options.tuned) if options.tuned else {}
        self._tables: dict[str, dict[str, int]] = {"jobs": {}, "servers": {}}
        self._shared: dict[tuple[Bench, str], tuple[int, int, dict[str, str]]] = {}
        self._interpreter = sys.executable

    def beside(self, interpreter: str) -> "Planner":
        """A planner for another interpreter, whose cells may stand in this one's plan."""
        other = copy.copy(self)
        other._interpreter, other._shared = interpreter, {}
        return other

    def row(self, placed: Placed) -> PlannedRow:
        """The baseline goes first."""
        row = placed.row
        head = {"suite": row.suite.name, "bench": row.bench.name, "params": dict(row.params)}
        impls = sorted(row.impls, key=lambda impl: impl != row.bench.baseline)
        cells = [self._cell(row, impl, head, placed.position + i) for i, impl in enumerate(impls)]
        return {**head, "has_baseline": impls[0] == row.bench.baseline, "cells": cells}

    def to_json(self, rows: Sequence[PlannedRow], *, tune: bool = True) -> str:
        """Without `tune`, cells keep their `config` even under `--tune`."""
        slots = [self._slot(device) for device in self._devices]
        tables = {name: list(map(json.loads, table)) for name, table in self._tables.items()}
        tune = tune and self._options.tune
        return json.dumps({"slots": slots, **tables, "rows": rows, "tune": tune})

    def _cell(self, row: Row, impl: str, head: dict[str, Any], position: int) -> PlannedCell:
        if (row.bench, impl) not in self._shared:
            self._shared[row.bench, impl] = self._share(row, impl)
        job, server, digests = self._shared[row.bench, impl]
        config = self._winners.get(cell_key({**head, "impl": impl})) if self._winners else None
        if config is not None:
            digests = {**digests, "settings": fingerprint.digest([digests["settings"], config])}
        words = [row.bench.name, impl, *(f"{key}={value}" for key, value in row.params.items())]
        return {
            "impl": impl,
            "job": job,
            "server": server,
            "config": config,
            "log": f"logs/{slug('-'.join(words))}-{fingerprint.digest([head, impl])}.log",
            "rerun": rerun_command(row, impl, self._options, quick=self._quick),
            "labels": {"position": position, "fingerprint": digests},
        }

    def _share(self, row: Row, impl: str) -> tuple[int, int, dict[str, str]]:
        bench, options = row.bench, self._options
        settings = options.settings(bench)
        env = jobs.cell_env(bench, impl, settings)
        extras = {"confine": options.confine, "awaited": jobs.awaited(bench, self._chosen)}
        job = self._job(bench.workload, row.suite.path.parent, settings, self._quick, extras)
        method: list[int] = [self._quick, options.tune]
        if self._kind == "cuda":
            method.append(_GPU_TIMERS_REVISION)
        digests = fingerprint.of_cell(bench, settings, env, method, self._environment)
        return job, self._server(bench.workload, env), digests

    def _job(
        self, workload: Workload, folder: Path, settings: Settings, quick: bool, extras: Any
    ) -> int:
        spec = jobs.cell_spec(workload, folder, settings, kind=self._kind, quick=quick) | extras
        limits = ("timeout_s", "memory_limit_bytes", "samples", "repeats")
        job = {key: getattr(settings, key) for key in limits} | {"quick": quick, "spec": spec}
        return self._number("jobs", job)

    def _server(self, workload: Workload, env: dict[str, str]) -> int:
        command = jobs.server_command(workload, self._kind, self._interpreter)
        return self._number("servers", {"command": command, "env": env})

    def _number(self, table: str, entry: object) -> int:
        numbers = self._tables[table]
        return numbers.setdefault(json.dumps(entry, sort_keys=True), len(numbers))

    def _probe(self, function: str) -> PlannedCell:
        workload = Workload(_PROBES, function)
        job = self._job(workload, _PROBES.parent, _PROBE_SETTINGS, True, {})
        return {"impl": function, "job": job, "server": self._server(workload, {})}

    def _slot(self, device: Device) -> dict[str, Any]:
        names = ("memory_ceiling", "compute_ceiling")
        return {
            **{
                key: getattr(device, key) for key in ("label", "name", "uuid", "env", "cache_bytes")
            },
            "health": self._probe("health") if self._kind == "cuda" else None,
            **{
                name: {"cell": self._probe(name), "headroom": headroom}
                for name, headroom in zip(names, _HEADROOM[self._kind], strict=True)
            },
        }
