"""Runs a plan to its end, passing the core's events on and the user's signals in."""

import json
import signal
from dataclasses import dataclass, field
from typing import Any, Protocol

from benchrun import _core
from benchrun.store.run import Record

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PATIENCE_S = 0.05


class Listener(Protocol):
    def started(self, slot: str, row: int) -> None: ...
    def finished(self, slot: str, records: list[Record]) -> None: ...
    def retired(self, slot: str, reason: str) -> None: ...


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)
    stopped_by: int | None = None
    error: str | None = None
    """Why the runner could not go on."""


def drive(plan: str, journal: _core.Journal, listener: Listener) -> Outcome:
    """When it returns, no cell is left, and every record is on disk."""
    outcome = Outcome()
    sweep = _core.Sweep(plan, journal)

    def stop(number: int, _: object) -> None:
        outcome.stopped_by = outcome.stopped_by or number
        sweep.stop()

    previous = {number: signal.signal(number, stop) for number in STOP_SIGNALS}
    try:
        while True:
            if (line := sweep.next_event(_PATIENCE_S)) is None:
                continue
            event: dict[str, Any] = json.loads(line)
            kind = event.pop("is")
            if kind == "ended":
                outcome.error = event["error"]
                return outcome
            outcome.records += event.get("records", ())
            getattr(listener, kind)(**event)
    finally:
        sweep.stop()
        for number, handler in previous.items():
            signal.signal(number, handler)
