"""The `gbench` format: Google Benchmark's JSON, as its `compare.py` reads it."""

import json
from typing import Any, TextIO

from benchrun.report.figures import is_number
from benchrun.report.tracked import lasting_name, nanoseconds, timed
from benchrun.store.run import Record, Run

# Readers give these keys a meaning, though no entry here has them. A metric must not take one.
_RESERVED = (
    "aggregate_name",
    "aggregate_unit",
    "error_occurred",
    "error_message",
    "skipped",
    "label",
)


def write(run: Run, stream: TextIO) -> None:
    families: dict[tuple[str, str, str], list[Record]] = {}
    for cell in timed(run):
        families.setdefault((cell["suite"], cell["bench"], cell["impl"]), []).append(cell)
    entries = [
        _entry(cell, family, instance)
        for family, cells in enumerate(families.values())
        for instance, cell in enumerate(cells)
    ]
    document = {"context": _context(run), "benchmarks": entries}
    stream.write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def _context(run: Run) -> dict[str, Any]:
    environment = run.header.get("environment") or {}
    context: dict[str, Any] = {
        "date": run.header.get("started_at"),
        "host_name": environment.get("host"),
        "executable": "benchrun",
        "num_cpus": environment.get("cores"),
        "caches": [],
        "json_schema_version": 1,
        **{name: environment.get(name) for name in ("device", "driver", "torch", "triton", "cuda")},
        "commit": (run.header.get("git") or {}).get("commit"),
    }
    return {name: value for name, value in context.items() if value is not None}


def _entry(cell: Record, family: int, instance: int) -> dict[str, Any]:
    name, time_ns = lasting_name(cell), nanoseconds(cell["median_s"])
    entry = {
        "name": name,
        "family_index": family,
        "per_family_instance_index": instance,
        "run_name": name,
        "run_type": "iteration",
        "repetitions": 1,
        "repetition_index": 0,
        "threads": 1,
        "iterations": len(cell.get("samples_s") or [0]) * (cell.get("inner") or 1),
        "real_time": time_ns,
        "cpu_time": time_ns,  # compare.py passes over an entry that lacks it
        "time_unit": "ns",
    }
    if cell.get("bytes") and cell["median_s"]:
        entry["bytes_per_second"] = cell["bytes"] / (cell["median_s"] * (cell.get("units") or 1))
    for key, value in [("speedup", cell.get("speedup")), *(cell.get("metrics") or {}).items()]:
        if is_number(value):
            entry[f"metrics.{key}" if key in entry or key in _RESERVED else key] = value
    return entry
