"""The Rust core. Its trouble is raised as `BenchrunError`."""

from collections.abc import Sequence
from os import PathLike
from typing import Self, TypeAlias, final

__all__ = [
    "VERSION",
    "Journal",
    "Pool",
    "Sweep",
    "changes",
    "confirm",
    "is_suspect",
    "steps",
    "summarize",
]

VERSION: str

@final
class Journal:
    """A run's `results.jsonl`, created if need be, and locked against other runners."""

    def __new__(cls, folder: str | PathLike[str]) -> Self: ...
    def mend(self) -> None:
        """Cuts off a torn last line."""

    def clear(self) -> None:
        """Removes every line."""

    def append(self, lines: str) -> None:
        """Appends all of the lines or none, and syncs them."""

    def close(self) -> None:
        """Lets go of the lock."""

@final
class Pool:
    """Fork servers, with the environment and the folder that the process has now."""

    def __new__(cls) -> Self: ...
    def admit_caller(self) -> int:
        """Makes this process the server of cells that have no command. Returns its socket."""

    def close(self) -> None:
        """Returns once the servers that no sweep is using are gone."""

@final
class Sweep:
    """Runs a plan (JSON, see rust/core/src/plan.rs) on threads of its own."""

    def __new__(cls, plan: str, journal: Journal | None, pool: Pool) -> Self: ...
    def next_event(self, patience_s: float) -> str | None:
        """Waits, without the GIL, for an event as JSON. The last is `ended`."""

    def stop(self) -> None:
        """Kills the running cells. `ended` follows."""

def summarize(samples_s: Sequence[float]) -> tuple[float, list[float] | None, float]:
    """The median, its 95% interval, and the p90."""

# The samples of each of a cell's processes, and its `median_ci`.
_Timed: TypeAlias = tuple[Sequence[Sequence[float]], Sequence[float] | None]
# The new time over the old, its 95% interval, and "slower", "faster", "unsure" or "same".
_Change: TypeAlias = tuple[float, list[float] | None, str]

def changes(
    cells: Sequence[tuple[int, _Timed, _Timed]], threshold: float
) -> tuple[list[_Change], float | None, float]:
    """Takes each cell's family and its old and new times. A threshold is a fraction.

    Also returns the median cell's ratio, and the noise between the runs that was allowed for.
    """

def is_suspect(ratio: float, interval: Sequence[float] | None, threshold: float) -> bool:
    """Whether what one pair of processes showed calls for fresh pairs."""

def confirm(ratios: Sequence[float], suspects: int, threshold: float) -> _Change | None:
    """From the ratio in each fresh pair of one of `suspects` cells. None asks for another pair."""

def steps(
    series: Sequence[tuple[Sequence[float], float]], threshold: float
) -> list[list[tuple[int, int, float, float, bool]]]:
    """Takes each cell's medians and their typical relative error.

    A step is the index where it starts, how many values it lasts, and the times before and after.
    """
