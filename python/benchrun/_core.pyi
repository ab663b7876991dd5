"""The Rust core. Its trouble is raised as `BenchrunError`."""

from collections.abc import Sequence
from os import PathLike
from typing import Self, final

__all__ = ["VERSION", "Journal", "Sweep", "summarize"]

VERSION: str

@final
class Journal:
    """A run's `results.jsonl`, created if need be, and locked against other runners."""

    def __new__(cls, folder: str | PathLike[str]) -> Self: ...
    def mend(self) -> None:
        """Cuts off a torn last line."""

    def close(self) -> None:
        """Lets go of the lock."""

@final
class Sweep:
    """Runs a plan (JSON, see rust/core/src/plan.rs) on threads of its own."""

    def __new__(cls, plan: str, journal: Journal) -> Self: ...
    def next_event(self, patience_s: float) -> str | None:
        """Waits, without the GIL, for an event as JSON. The last is `ended`."""

    def stop(self) -> None:
        """Kills the running cells. `ended` follows."""

def summarize(samples_s: Sequence[float]) -> tuple[float, list[float] | None, float]:
    """The median, its 95% interval, and the p90."""
