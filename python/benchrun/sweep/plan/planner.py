"""Writes the plan that the core runs."""

import copy
import json
import os
import sys
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Generic, TypeVar

from benchrun.machine.context import holds_context
from benchrun.machine.devices import Device
from benchrun.model.cell import Cell
from benchrun.model.codec import encode
from benchrun.model.plan import Ceiling, Job, Plan, PlannedCell, PlannedDevice, PlannedRow, Server
from benchrun.model.suite import Bench, Row, Settings, Workload
from benchrun.store.folder import slug
from benchrun.store.tuned import read_winners
from benchrun.suite.choices import parse_choices
from benchrun.sweep.options import Options
from benchrun.sweep.plan import fingerprint, jobs
from benchrun.sweep.plan.rerun import Reruns
from benchrun.sweep.selection import Placed, Selection

T = TypeVar("T")

_PROBES = Path(__file__).with_name("probes.py")
_COMPANION = Workload(Path(__file__).with_name("companion.py"), "empty_kernel")
# Set by compute-sanitizer, ncu and nsys, which would follow a companion and report its death.
_TOOL_VARIABLES = (
    "NV_SANITIZER_INJECTION_PORT_BASE",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    "NSYS_PROFILING_SESSION_ID",
)
_QUEUE_VARIABLES = ("CUDA_DEVICE_MAX_CONNECTIONS", "CUDA_DEVICE_MAX_COPY_CONNECTIONS")
# Not in a graph, where a copy becomes a memcpy node and reaches two thirds of an H200's bandwidth.
_PROBE_SETTINGS = Settings(timeout_s=60.0, timer="events", cache="warm")
# A pure read beats a copy by a tenth, and a product of zeros, which draws less power, beats one of
# random numbers. A CPU's ceilings are far rougher.
_HEADROOM = {"cuda": (1.25, 1.5), "cpu": (4.0, 16.0)}
_COMPUTE_TYPES = {
    "cuda": ("float64", "float32", "tf32", "bfloat16", "float16", "int8", "float8", "float4"),
    "cpu": ("float16", "float64", "float32", "bfloat16"),
}
# Raise it when unchanged code would read another time, so that `--resume` mixes no two methods.
_GPU_TIMERS_REVISION = 6


class _Table(Generic[T]):
    """Numbers distinct entries as it meets them."""

    def __init__(self) -> None:
        self.entries: list[T] = []
        self._numbers: dict[str, int] = {}

    def number(self, entry: T) -> int:
        key = json.dumps(entry, default=encode, sort_keys=True)
        if self._numbers.setdefault(key, len(self.entries)) == len(self.entries):
            self.entries.append(entry)
        return self._numbers[key]


class Planner:
    """Plans rows one by one. They share jobs and fork servers."""

    def __init__(self, devices: Sequence[Device], options: Options, *, quick: bool) -> None:
        self.reruns = Reruns(options, quick=quick)
        self._devices, self._options, self._quick = devices, options, quick
        self._kind = devices[0].kind
        self._environment = fingerprint.of_environment(devices)
        self._chosen = parse_choices(options.sets, option="--set")
        self._winners = read_winners(options.tuned) if options.tuned else {}
        self._jobs, self._servers = _Table[Job](), _Table[Server]()
        self._shared: dict[tuple[Bench, str], tuple[int, int, dict[str, str]]] = {}
        self._bases: dict[Hashable, tuple[Job, int, dict[str, str]]] = {}
        self._commands: dict[Workload, list[str]] = {}
        self._interpreter = sys.executable

    def beside(self, interpreter: str) -> "Planner":
        """A planner for another interpreter, whose cells may stand in this one's plan."""
        other = copy.copy(self)
        other._interpreter, other._commands = interpreter, {}
        other._shared, other._bases = {}, {}
        return other

    def row(self, placed: Placed) -> PlannedRow:
        """Plans a row's cells, the baseline first."""
        row = placed.row
        impls = sorted(row.impls, key=lambda impl: impl != row.bench.baseline)
        cells = [self._cell(row, impl, placed.position + i) for i, impl in enumerate(impls)]
        has_baseline = impls[0] == row.bench.baseline
        return PlannedRow(row.suite.name, row.bench.name, dict(row.params), has_baseline, cells)

    def plan(self, rows: Sequence[PlannedRow], *, probes: bool = True) -> Plan:
        """`probes` are the cells that measure a device's ceilings, and test its health."""
        devices = [
            PlannedDevice(
                d.label,
                d.name,
                d.uuid,
                d.env,
                d.cache_bytes,
                holds_context(d),
                d.solitude,
                d.overflow,
                self._companion(d),
            )
            for d in self._devices
        ]
        if probes:
            devices = list(map(self._with_probes, devices))
        options, servers, work = self._options, [*self._servers.entries], [*self._jobs.entries]
        extras = (options.tune, options.explain, options.counters, self._overlap())
        return Plan(devices, servers, work, rows, *extras)

    def _overlap(self) -> int | None:
        """A CPU gains nothing, and generated kernels often fail to build, which costs a rerun."""
        is_left_to_core = self._kind == "cuda" and not self._options.strict
        return self._options.overlap or (None if is_left_to_core else 1)

    def _cell(self, row: Row, impl: str, position: int) -> PlannedCell:
        if (row.bench, impl) not in self._shared:
            self._shared[row.bench, impl] = self._share(row, impl)
        job, server, digests = self._shared[row.bench, impl]
        cell = Cell(row.suite.name, row.bench.name, impl, dict(row.params))
        config = self._winners.get(cell.key) if self._winners else None
        if config is not None:
            digests = {**digests, "settings": fingerprint.digest([digests["settings"], config])}
        words = [cell.bench, impl, *(f"{key}={value}" for key, value in cell.params.items())]
        head = {"suite": cell.suite, "bench": cell.bench, "params": cell.params}
        return PlannedCell(
            impl,
            job,
            server,
            config,
            log=f"logs/{slug('-'.join(words))}-{fingerprint.digest([head, impl])}.log",
            rerun=self.reruns.of_cell(row, impl),
            position=position,
            fingerprint=digests,
        )

    def _share(self, row: Row, impl: str) -> tuple[int, int, dict[str, str]]:
        """What an impl's cells have in common. Thousands of impls may differ only in `given`."""
        key = (row.bench, *row.bench.impl_env.get(impl, {}).items())
        if key not in self._bases:
            self._bases[key] = self._base(row, impl)
        job, server, digests = self._bases[key]
        if not (given := row.bench.given.get(impl)):
            return self._jobs.number(job), server, digests
        self._jobs.entries.append(replace(job, spec=replace(job.spec, given=given)))
        digests = {**digests, "settings": fingerprint.digest([digests["settings"], given])}
        return len(self._jobs.entries) - 1, server, digests

    def _base(self, row: Row, impl: str) -> tuple[Job, int, dict[str, str]]:
        bench, options = row.bench, self._options
        settings = options.settings(bench)
        env = jobs.cell_env(bench, impl, settings)
        folder = row.suite.path.parent
        job = jobs.job(bench.workload, folder, settings, kind=self._kind, quick=self._quick)
        awaited = jobs.awaited(bench, self._chosen)
        spec = replace(job.spec, confine=options.confine, awaited=awaited, strict=options.strict)
        method: list[object] = [self._quick, options.tune]
        if options.strict:
            method.append("strict")
        if self._kind == "cuda":
            method.append(_GPU_TIMERS_REVISION)
        digests = fingerprint.of_cell(bench, settings, env, method, self._environment)
        if options.explain:
            digests["explain"] = fingerprint.digest(True)
        if options.counters is not None:
            digests["counters"] = fingerprint.digest(options.counters)
        return replace(job, spec=spec), self._server(bench.workload, env), digests

    def _server(self, workload: Workload, env: Mapping[str, str]) -> int:
        if workload not in self._commands:
            self._commands[workload] = jobs.server_command(workload, self._kind, self._interpreter)
        return self._servers.number(Server(self._commands[workload], env))

    def _own(self, workload: Workload, inner: int | None = None) -> PlannedCell:
        settings = replace(_PROBE_SETTINGS, inner=inner)
        job = jobs.job(workload, _PROBES.parent, settings, kind=self._kind, quick=True)
        # Only a context's queues may differ from the usual, and sharing a server saves an import.
        envs = (server.env for server in self._servers.entries)
        env = next((e for e in envs if all(name in _QUEUE_VARIABLES for name in e)), {})
        return PlannedCell(workload.function, self._jobs.number(job), self._server(workload, env))

    def _companion(self, device: Device) -> PlannedCell | None:
        is_watched = any(name in os.environ for name in _TOOL_VARIABLES)
        is_wanted = device.kind == "cuda" and not (device.solitude or is_watched)
        return self._own(_COMPANION, inner=1) if is_wanted else None

    def _probe(self, function: str) -> PlannedCell:
        return self._own(Workload(_PROBES, function))

    def _with_probes(self, device: PlannedDevice) -> PlannedDevice:
        memory, compute = _HEADROOM[self._kind]
        product = self._probe("compute_ceiling")
        types = _COMPUTE_TYPES[self._kind]
        return replace(
            device,
            health=self._probe("health") if self._kind == "cuda" else None,
            memory_ceiling=Ceiling(self._probe("memory_ceiling"), memory),
            compute_ceilings=[Ceiling(replace(product, impl=name), compute) for name in types],
            usual_type="float16" if self._kind == "cuda" else "float32",
        )


def planners(selection: Selection) -> dict[str | None, Planner]:
    """By each suite's `device`. A plan is for one set of devices, so each set has a planner."""
    found, by_labels = {}, dict[Hashable, Planner]()
    for suite in selection.suites:
        devices = selection.devices_of(suite)
        if (labels := tuple(device.label for device in devices)) not in by_labels:
            by_labels[labels] = Planner(devices, selection.options, quick=selection.is_quick(suite))
        found[suite.device] = by_labels[labels]
    return found
