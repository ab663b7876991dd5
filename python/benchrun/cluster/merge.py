"""Writes shards as one ordinary run."""

import json
import os
import shutil
import sys
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchrun.cluster.agreement import Shard
from benchrun.errors import BenchrunError
from benchrun.store import folder as store
from benchrun.store.run import HEADER, JOURNAL, OTHER_CELLS, Run, read_header, standing
from benchrun.sweep.tuned import write_winners

_OF_EACH_SHARD = ("id", "command", "cwd", "started_at", "git", "environment", "earlier_starts")


def merge(shards: Sequence[Shard], out: Path) -> Run:
    """The shards have passed `examine`, and are left as they are."""
    shards = sorted(shards, key=lambda shard: shard.index)
    run = Run(_header(shards), standing(cell for s in shards for cell in s.run.cells), out)
    with store.claim(out):
        if store.holds_run(out):
            run.header["id"] = _replaced_id(out, shards)
        try:
            for shard in shards:
                _copy_files(shard.folder, out)
            # The header goes first, since it marks a merge that was cut short as one to replace.
            store.write_json(out / HEADER, run.header)
            if run.header["selection"]["tune"]:
                write_winners(out, run.cells)
            _write_journal(run, out)
        except OSError as error:
            raise BenchrunError(f"cannot merge into {out}: {error}") from None
    return run


def _replaced_id(out: Path, shards: Sequence[Shard]) -> str:
    """Only an earlier merge of these shards gives way. A --resume ends its being one."""
    header = read_header(out)
    earlier = {shard["id"] for shard in header.get("shards", ())}
    if not earlier or not earlier <= {shard.run.header["id"] for shard in shards}:
        raise BenchrunError(f"{out} already holds another run; choose another --out")
    return str(header["id"])


def _header(shards: Sequence[Shard]) -> dict[str, Any]:
    headers = [shard.run.header for shard in shards]
    first, environments = headers[0], [header["environment"] for header in headers]
    devices = {(d["name"], d.get("uuid")): d for each in environments for d in each["devices"]}
    selection = first["selection"]
    return first | {
        "id": uuid.uuid4().hex,
        "command": ["benchrun", *sys.argv[1:]],
        "cwd": os.getcwd(),
        "started_at": min(header["started_at"] for header in headers),
        "git": _git([header.get("git") for header in headers]),
        "environment": {
            **environments[0],
            "device": ", ".join(dict.fromkeys(name for name, _ in devices)),
            "host": ", ".join(dict.fromkeys(each["host"] for each in environments)),
            "devices": list(devices.values()),
        },
        "selection": selection | {"shard": None, "cells": selection["cells_in_all_shards"]},
        OTHER_CELLS: sum(header.get(OTHER_CELLS) or 0 for header in headers),
        "earlier_starts": [],
        "shards": [
            {"shard": [shard.index, shard.count], **{k: header.get(k) for k in _OF_EACH_SHARD}}
            for shard, header in zip(shards, headers, strict=True)
        ],
    }


def _git(states: Sequence[dict[str, Any] | None]) -> dict[str, Any] | None:
    """Dirty unless every shard ran the same clean commit."""
    if (first := states[0]) is None:
        return None
    is_clean = all(s and not s["dirty"] and s["commit"] == first["commit"] for s in states)
    return first | {"dirty": not is_clean}


def _copy_files(source: Path, out: Path) -> None:
    """A log is named after its cell and a list of sources after its content, so none clash."""
    for pattern in ("logs/*", "sources/*.json", "prepare.log"):
        for path in source.glob(pattern):
            copy = out / path.relative_to(source)
            copy.parent.mkdir(exist_ok=True)
            shutil.copyfile(path, copy)


def _write_journal(run: Run, out: Path) -> None:
    partial = out / f".{JOURNAL}.partial"
    try:
        with partial.open("w", encoding="ascii") as file:
            file.writelines(json.dumps(cell, separators=(",", ":")) + "\n" for cell in run.cells)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(out / JOURNAL)
    finally:
        partial.unlink(missing_ok=True)
