"""The `github-action` format: github-action-benchmark's `customSmallerIsBetter` JSON."""

import json
from typing import Any, TextIO

from benchrun.report import figures
from benchrun.report.escaping import one_line
from benchrun.report.tracked import lasting_name, nanoseconds, timed
from benchrun.store.run import Record, Run


def write(run: Run, stream: TextIO) -> None:
    stream.write(json.dumps(list(map(_entry, timed(run))), indent=2, allow_nan=False) + "\n")


def _entry(cell: Record) -> dict[str, Any]:
    entry = {"name": lasting_name(cell), "unit": "ns", "value": nanoseconds(cell["median_s"])}
    if interval := cell.get("median_ci"):
        reach_s = max(abs(end - cell["median_s"]) for end in interval)
        entry["range"] = f"± {figures.number(nanoseconds(reach_s))}"
    extra = [f"{name}: {cell[name]}" for name in ("device", "timer", "cache") if cell.get(name)]
    if cell.get("speedup") and cell["impl"] != cell.get("baseline"):
        extra.append(f"speedup over {cell.get('baseline')}: {figures.ratio(cell['speedup'])}")
    return entry | {"extra": "\n".join(map(one_line, extra))}
