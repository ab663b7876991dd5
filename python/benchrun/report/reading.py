"""Reads whatever can be read of a folder that may be damaged, and names the rest."""

import json
from pathlib import Path
from typing import Any

from benchrun.errors import BenchrunError
from benchrun.report import shapes
from benchrun.store.run import HEADER, JOURNAL, Record, Run, read_header, standing

_REQUIRED = ("suite", "bench", "impl", "params", "status")
_MOST_NAMED = 10


def salvage(folder: Path) -> tuple[Run, str | None]:
    """The run, and why its `run.json` is of no use if that is so. Raises if nothing is left."""
    problems: list[str] = []
    header, fault = {}, None
    try:
        header = _vetted(read_header(folder), folder / HEADER, problems)
    except BenchrunError as error:
        fault = str(error)
    except RecursionError:
        fault = f"{folder / HEADER}: it is nested too deeply to be read"
    try:
        records = _read_journal(folder / JOURNAL, problems)
    except OSError as error:
        raise BenchrunError(fault or f"{folder / JOURNAL}: {error.strerror}") from None
    if fault and not records:
        raise BenchrunError(fault)
    return Run(header, standing(records), folder, problems), fault


def _vetted(header: dict[str, Any], path: Path, problems: list[str]) -> dict[str, Any]:
    kept = {}
    for name, value in header.items():
        try:
            json.dumps(value, allow_nan=False)
            _demand_shape({name: value}, shapes.HEADER)
            kept[name] = value
        except ValueError as error:
            problems.append(f'{path}: "{name}" is damaged and left out ({error})')
    return kept


def _read_journal(path: Path, problems: list[str]) -> list[Record]:
    records, damaged = [], []
    with path.open("rb") as journal:
        for number, line in enumerate(journal, start=1):
            try:
                if line.strip():
                    records.append(_parse(line))
            except (ValueError, RecursionError) as error:
                cause = _cause(error, line)
                damaged.append(f"{path}:{number}: this line is damaged and left out ({cause})")
    problems += damaged[:_MOST_NAMED]
    if rest := damaged[_MOST_NAMED:]:
        problems.append(f"{path}: more lines are damaged and left out: {len(rest):,}")
    return records


def _cause(error: Exception, line: bytes) -> str:
    if isinstance(error, json.JSONDecodeError | UnicodeDecodeError) and not line.endswith(b"\n"):
        return "it was cut short; --resume runs its cell again"
    if isinstance(error, json.JSONDecodeError):
        return f"it is not JSON at character {error.pos + 1}"
    return "it is not UTF-8" if isinstance(error, UnicodeError) else str(error)


def _parse(line: bytes) -> Record:
    record = _DECODER.decode(line.decode())
    for name in _REQUIRED:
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
