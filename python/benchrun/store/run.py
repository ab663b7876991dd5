"""Reads a run's folder, finished or not."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from benchrun.errors import BenchrunError
from benchrun.store import shapes
from benchrun.suite.values import identity

FORMAT_VERSION = 1
HEADER = "run.json"
JOURNAL = "results.jsonl"
OTHER_CELLS = "cells_of_other_grids"
STATUSES = ("ok", "wrong", "error", "crash", "timeout", "oom", "skipped")
REQUIRED = ("suite", "bench", "impl", "params", "status")
_MOST_NAMED = 10

Record: TypeAlias = dict[str, Any]
"""One line of the journal."""


@dataclass
class Run:
    header: dict[str, Any]
    cells: list[Record]
    """The line that stands for each cell, in the order of the grid."""
    folder: Path | None = None
    problems: list[str] = field(default_factory=list)
    """What could not be read."""
    lines: list[Record] = field(default_factory=list, compare=False)
    """Every sound line of the journal, in the order of writing, if the run was read from one."""

    @property
    def planned(self) -> int:
        """How many cells the latest start's grid has."""
        return int((self.header.get("selection") or {}).get("cells") or 0)

    @property
    def missing(self) -> int:
        """How many of those have no result."""
        return max(self.planned + int(self.header.get(OTHER_CELLS) or 0) - len(self.cells), 0)


def cell_key(cell: Mapping[str, Any]) -> Hashable:
    return (cell["suite"], cell["bench"], cell["impl"], identity(cell["params"]))


def could_not_start(cell: Record) -> bool:
    """Its workload cannot be imported or called, so its bench's other cells mostly fail alike."""
    return cell["status"] == "error" and (cell.get("failure") or {}).get("phase") == "import"


def has_failed(cell: Mapping[str, Any]) -> bool:
    return cell["status"] not in ("ok", "skipped")


def standing(records: Iterable[Record]) -> list[Record]:
    """Where a cell appears twice, the later record stands."""
    latest = {cell_key(record): record for record in records}
    return sorted(latest.values(), key=lambda record: record.get("position") or 0)


def read_run(folder: Path) -> Run:
    """What is damaged is left out, and named in `problems`. Raises if a file cannot be read."""
    problems: list[str] = []
    header = _vetted(read_header(folder), folder / HEADER, problems)
    records = read_journal(folder, problems)
    return Run(header, standing(records), folder, problems, records)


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


def read_journal(folder: Path, problems: list[str]) -> list[Record]:
    """The sound lines. It adds the others to `problems`."""
    path, records, damaged = folder / JOURNAL, [], []
    try:
        with path.open("rb") as journal:
            for number, line in enumerate(journal, start=1):
                try:
                    if line.strip():
                        records.append(_parse(line))
                except (ValueError, RecursionError) as error:
                    cause = _cause(error, line)
                    damaged.append(f"{path}:{number}: this line is damaged and left out ({cause})")
    except OSError as error:
        raise BenchrunError(f"{path}: {error.strerror}") from None
    problems += damaged[:_MOST_NAMED]
    if rest := damaged[_MOST_NAMED:]:
        problems.append(f"{path}: more lines are damaged and left out: {len(rest):,}")
    return records


def read_header(folder: Path) -> dict[str, Any]:
    path = folder / HEADER
    try:
        header = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise BenchrunError(f"{folder}: this is not a run's folder; it has no {HEADER}") from None
    except OSError as error:
        raise BenchrunError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise BenchrunError(f"{path}: this is not JSON ({error})") from None
    except RecursionError:
        raise BenchrunError(f"{path}: it is nested too deeply to be read") from None
    version = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(version, int):
        raise BenchrunError(f'{path}: benchrun did not write this; it has no "format_version"')
    if version > FORMAT_VERSION:
        raise BenchrunError(
            f"{path}: its format version is {version}, and this benchrun reads up to "
            f"{FORMAT_VERSION}; upgrade benchrun"
        )
    return dict(header)


def _vetted(header: dict[str, Any], path: Path, problems: list[str]) -> dict[str, Any]:
    kept = {}
    for name, value in header.items():
        try:
            json.dumps(value, allow_nan=False)
            _demand_shape({name: value}, shapes.HEADER)
            kept[name] = value
        except (ValueError, RecursionError) as error:
            problems.append(f'{path}: "{name}" is damaged and left out ({error})')
    return kept


def _cause(error: Exception, line: bytes) -> str:
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError) and not line.endswith(b"\n"):
        return "it was cut short; --resume runs its cell again"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON at character {error.pos + 1}"
    return "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)


def _parse(line: bytes) -> Record:
    record = _DECODER.decode(line.decode())
    for name in REQUIRED:
        if not isinstance(record, dict) or record.get(name) is None:
            raise ValueError(f'it has no "{name}"')
    _demand_shape(record, shapes.RECORD)
    _ENCODER.encode(record | {"samples_s": None}).encode()  # finds NaN, and half a surrogate pair
    return dict(record)


def _demand_shape(value: dict[str, Any], shape: shapes.Shape) -> None:
    if path := shapes.misfit(value, shape):
        raise ValueError(f'"{path[1:]}" has an impossible value')


def _integer(digits: str) -> int | float:
    """As polars and JavaScript will, takes one that is beyond 64 bits for a float."""
    value = int(digits)
    return value if -(2**63) <= value < 2**63 else float(digits)


_DECODER = json.JSONDecoder(parse_int=_integer)
_ENCODER = json.JSONEncoder(allow_nan=False, ensure_ascii=False)
