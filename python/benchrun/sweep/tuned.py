"""`tuned.json`: the winners of a `--tune` run, for a later run's `--tuned`."""

import json
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

from benchrun.errors import BenchrunError
from benchrun.store.folder import write_json
from benchrun.store.run import FORMAT_VERSION, Record, cell_key

FILE_NAME = "tuned.json"
_FIELDS = ("suite", "bench", "impl", "params", "device", "config")


def write_winners(folder: Path, cells: Iterable[Record]) -> int:
    """Returns how many there are."""
    tuned = (cell for cell in cells if cell["status"] == "ok" and cell.get("config") is not None)
    winners = [{name: cell.get(name) for name in _FIELDS} for cell in tuned]
    write_json(folder / FILE_NAME, {"format_version": FORMAT_VERSION, "winners": winners})
    return len(winners)


def read_winners(path: Path) -> dict[Hashable, dict[str, Any]]:
    """Each cell's configuration, from the file or from the run's folder that holds it."""
    path = path / FILE_NAME if path.is_dir() else path
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise BenchrunError(f"{path}: a later benchrun wrote this; upgrade benchrun")
        return {cell_key(winner): {**winner["config"]} for winner in content["winners"]}
    except OSError as error:
        problem = str(error.strerror)
    except (ValueError, KeyError, TypeError) as error:
        problem = f"this is no list of winners ({type(error).__name__}: {error})"
    raise BenchrunError(f"--tuned {path}: {problem}; a run with --tune writes {FILE_NAME}")
