"""Reads a run even where its `run.json` is of no use."""

from pathlib import Path

from benchrun.errors import BenchrunError
from benchrun.store.run import Run, read_journal, read_run, standing


def salvage(folder: Path) -> tuple[Run, str | None]:
    """The run, and why its `run.json` is of no use if that is so. Raises if nothing is left."""
    try:
        return read_run(folder), None
    except BenchrunError as fault:
        problems: list[str] = []
        try:
            records = read_journal(folder, problems)
        except BenchrunError:
            raise fault from None
        if not records:
            raise
        return Run({}, standing(records), folder, problems, records), str(fault)
