"""`summarize`: the best and the worst value of an axis, for each impl and setting of the rest."""

from typing import Any

from benchrun.report.benches import Bench
from benchrun.store.run import Record
from benchrun.suite.values import identity


def summarize(bench: Bench) -> dict[str, Any] | None:
    """As the JSON report has it. docs/reports.md describes each field."""
    axis = bench.summarize
    if axis is None:
        return None
    first, others = bench.values(axis)[0], bench.others(axis)
    rows = [_row(cells, axis, first, others) for cells in bench.split(others)]
    return {"suite": bench.suite, "bench": bench.name, "axis": axis, "first": first, "rows": rows}


def _row(cells: list[Record], axis: str, first: Any, others: list[str]) -> dict[str, Any]:
    values = [
        {
            "value": cell["params"].get(axis),
            "status": cell["status"],
            "median_s": cell.get("median_s") if cell["status"] == "ok" else None,
        }
        for cell in cells
    ]
    timed = [each for each in values if each["median_s"]]
    first_s = next((v["median_s"] for v in timed if identity(v["value"]) == identity(first)), None)
    for each in values:
        own_s = each["median_s"]
        each["speedup_over_first"] = first_s / own_s if first_s and own_s else None
    best = min(timed, key=lambda each: each["median_s"], default={})
    worst = max(timed, key=lambda each: each["median_s"], default={})
    return {
        "params": {name: cells[0]["params"].get(name) for name in others},
        "impl": cells[0]["impl"],
        "best": best.get("value"),
        "best_s": best.get("median_s"),
        "worst": worst.get("value"),
        "worst_s": worst.get("median_s"),
        "ratio": worst["median_s"] / best["median_s"] if timed else None,
        "values": values,
    }
