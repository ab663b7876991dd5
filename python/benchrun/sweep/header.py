"""What `run.json` holds."""

import os
import sys
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from benchrun import _core
from benchrun.store.run import FORMAT_VERSION
from benchrun.suite.model import Suite
from benchrun.sweep import environment
from benchrun.sweep.devices import Device

_OF_ONE_START = ("benchrun", "command", "cwd", "started_at", "git", "environment", "selection")


def describe(
    suites: Sequence[Suite], devices: Sequence[Device], selection: dict[str, Any]
) -> dict[str, Any]:
    cards = [{k: v for k, v in asdict(d).items() if k not in ("env", "driver")} for d in devices]
    return {
        "format_version": FORMAT_VERSION,
        "benchrun": _core.VERSION,
        "id": uuid.uuid4().hex,
        "command": ["benchrun", *sys.argv[1:]],
        "cwd": os.getcwd(),
        "started_at": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "git": environment.git_state(suites[0].path.parent),
        "environment": {
            "device": ", ".join(dict.fromkeys(device.name for device in devices)),
            "driver": devices[0].driver,
            **environment.software(),
            **environment.machine(),
            "devices": cards,
            "variables": environment.variables(),
        },
        "selection": selection,
        "suites": list(map(_describe_suite, suites)),
        "earlier_starts": [],
    }


def resumed(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """The top level describes the latest start."""
    names = {suite["name"] for suite in new["suites"]}
    others = [suite for suite in old.get("suites") or () if suite.get("name") not in names]
    starts = [*(old.get("earlier_starts") or ()), {key: old.get(key) for key in _OF_ONE_START}]
    return new | {
        "id": old.get("id") or new["id"],
        "suites": new["suites"] + others,
        "earlier_starts": starts,
    }


def _describe_suite(suite: Suite) -> dict[str, Any]:
    benches = [
        {"name": b.name, "impls": list(b.impls), "baseline": b.baseline, **asdict(b.layout)}
        for b in suite.benches
    ]
    return {"name": suite.name, "path": str(suite.path), "text": suite.text, "benches": benches}
