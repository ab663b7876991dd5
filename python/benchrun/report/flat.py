"""Cells as named columns, for the CSV report and for `benchrun.load`."""

from collections.abc import Sequence
from typing import Any

from benchrun.store.run import Record

NAMES = {"suite": str, "bench": str, "impl": str}
RESULTS = {
    "status": str,
    "median_s": float,
    "median_ci_low": float,
    "median_ci_high": float,
    "p90_s": float,
    "speedup": float,
    "speedup_ci_low": float,
    "speedup_ci_high": float,
    "paired": bool,
    "baseline": str,
    "max_abs": float,
    "relative_l2": float,
    "argmax_equal": bool,
    "checked_against": str,
    "peak_rss_bytes": int,
    "rss_delta_bytes": int,
    "peak_device_bytes": int,
}
DETAILS = {
    "flops": float,
    "bytes": float,
    "units": float,
    "build_s": float,
    "first_call_s": float,
    "device": str,
    "timer": str,
    "cache": str,
    "inner": int,
    "config": dict,
    "phase": str,
    "message": str,
    "signal": str,
    "exit_code": int,
    "rerun": str,
    "warnings": list,
    "samples_s": list,
}
FIELDS: dict[str, type] = NAMES | RESULTS | DETAILS
"""The columns that every run has."""

_NESTED = {
    **{name: ("check", name) for name in ("max_abs", "relative_l2", "argmax_equal")},
    **{name: ("failure", name) for name in ("phase", "message", "signal", "exit_code", "rerun")},
    "checked_against": ("check", "against"),
}


def flatten(cells: Sequence[Record]) -> dict[str, list[Any]]:
    """A parameter or metric whose name is taken becomes `params.NAME` or `metrics.NAME`."""
    taken = set(FIELDS)
    params, metrics = _own(cells, "params", taken), _own(cells, "metrics", taken)
    names, results, details = (
        {name: _field(cells, name) for name in group} for group in (NAMES, RESULTS, DETAILS)
    )
    return names | params | results | metrics | details


def _field(cells: Sequence[Record], name: str) -> list[Any]:
    if name in _NESTED:
        outer, inner = _NESTED[name]
        return [(cell.get(outer) or {}).get(inner) for cell in cells]
    if name.endswith(("_ci_low", "_ci_high")):
        interval, _, end = name.rpartition("_")
        return [(cell.get(interval) or (None, None))[end == "high"] for cell in cells]
    return [cell.get(name) for cell in cells]


def _own(cells: Sequence[Record], field: str, taken: set[str]) -> dict[str, list[Any]]:
    tables = [cell.get(field) or {} for cell in cells]
    columns = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        title = name
        while title in taken:
            title = f"{field}.{title}"
        taken.add(title)
        columns[title] = [table.get(name) for table in tables]
    return columns
