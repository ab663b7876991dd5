"""The `bencher` format: Bencher Metric Format, whose `latency` is in nanoseconds."""

import json
from typing import TextIO

from benchrun.report.tracked import lasting_name, nanoseconds, timed
from benchrun.store.run import Record, Run


def write(run: Run, stream: TextIO) -> None:
    document = {lasting_name(cell): {"latency": _latency(cell)} for cell in timed(run)}
    stream.write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def _latency(cell: Record) -> dict[str, float]:
    metric = {"value": nanoseconds(cell["median_s"])}
    if interval := cell.get("median_ci"):
        metric["lower_value"], metric["upper_value"] = map(nanoseconds, interval)
    return metric
