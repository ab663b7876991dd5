"""Reads a run's folder, finished or not."""

import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from benchrun.errors import BenchrunError
from benchrun.suite.values import identity

FORMAT_VERSION = 1
HEADER = "run.json"
JOURNAL = "results.jsonl"
STATUSES = ("ok", "wrong", "error", "crash", "timeout", "oom", "skipped")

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


def cell_key(cell: Mapping[str, Any]) -> Hashable:
    return (cell["suite"], cell["bench"], cell["impl"], identity(cell["params"]))


def has_failed(cell: Mapping[str, Any]) -> bool:
    return cell["status"] not in ("ok", "skipped")


def standing(records: Iterable[Record]) -> list[Record]:
    """Where a cell appears twice, the later record stands."""
    latest = {cell_key(record): record for record in records}
    return sorted(latest.values(), key=lambda record: record.get("position") or 0)


def read_run(folder: Path) -> Run:
    header, problems, records = read_header(folder), [], []
    path = folder / JOURNAL
    try:
        lines = path.read_bytes().splitlines()
    except OSError as error:
        raise BenchrunError(f"{path}: {error.strerror}") from None
    for number, line in enumerate(lines, start=1):
        try:
            if line.strip():
                records.append(_parse(line))
        except ValueError as error:
            problems.append(f"{path}:{number}: this line is damaged and left out ({error})")
    return Run(header, standing(records), folder, problems)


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
    version = header.get("format_version") if isinstance(header, dict) else None
    if not isinstance(version, int):
        raise BenchrunError(f'{path}: benchrun did not write this; it has no "format_version"')
    if version > FORMAT_VERSION:
        raise BenchrunError(
            f"{path}: its format version is {version}, and this benchrun reads up to "
            f"{FORMAT_VERSION}; upgrade benchrun"
        )
    return dict(header)


def _parse(line: bytes) -> Record:
    record = json.loads(line)
    shape = {"suite": str, "bench": str, "impl": str, "params": dict, "status": str}
    for name, kind in shape.items():
        if not isinstance(record, dict) or not isinstance(record.get(name), kind):
            raise ValueError(f'it has no "{name}"')
    return dict(record)
