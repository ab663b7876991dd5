"""What the formats for other tools share: which cells they take, a lasting name, and one unit."""

import hashlib
from typing import Any

from benchrun.report.escaping import one_line
from benchrun.store.run import Record, Run
from benchrun.text import cell_name

_LONGEST_NAME_BYTES = 1024  # Bencher's limit


def timed(run: Run) -> list[Record]:
    return [
        cell for cell in run.cells if cell["status"] == "ok" and cell.get("median_s") is not None
    ]


def lasting_name(cell: Record) -> str:
    """It depends on the cell alone: not on the rest of the grid, nor on the suite's order."""
    params = {name: _canonical(value) for name, value in sorted(cell["params"].items())}
    name = one_line(cell_name(cell | {"params": params})).encode()
    if len(name) > _LONGEST_NAME_BYTES:
        digest = b" " + hashlib.sha256(name).hexdigest()[:16].encode()
        name = name[: _LONGEST_NAME_BYTES - len(digest)] + digest
    return name.decode(errors="ignore")


def nanoseconds(seconds: float) -> float:
    return float(f"{seconds * 1e9:.12g}")


def _canonical(value: Any) -> Any:
    """1.0 and 1 are the same value."""
    if isinstance(value, list):
        return list(map(_canonical, value))
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**63
        else value
    )
