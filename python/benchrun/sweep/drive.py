"""Runs a plan to its end, passing the core's events on and the user's signals in."""

import json
import math
import signal
import time
from dataclasses import dataclass, field
from typing import Any, Protocol

from benchrun import _core
from benchrun.store.run import Record

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_PATIENCE_S = 0.05
# The core can be stuck in a sick driver or disk. Keepers clean up without it once we have gone.
_STOP_PATIENCE_S = 1.2


class Listener(Protocol):
    def started(self, slot: str, row: int) -> None: ...
    def finished(self, slot: str, records: list[Record]) -> None: ...
    def retired(self, slot: str, reason: str) -> None: ...
    def stopping(self) -> None: ...


@dataclass
class Outcome:
    records: list[Record] = field(default_factory=list)
    stopped_by: int | None = None
    error: str | None = None
    """Why the runner could not go on."""


def drive(plan: str, journal: _core.Journal, listener: Listener) -> Outcome:
    """Every record is on disk. Unless a signal cuts the wait short, no cell is left."""
    outcome, deadline = Outcome(), math.inf
    sweep = _core.Sweep(plan, journal)

    def stop(number: int, _: object) -> None:
        nonlocal deadline
        deadline = min(deadline, time.monotonic() + _STOP_PATIENCE_S)
        outcome.stopped_by = outcome.stopped_by or number
        sweep.stop()
        listener.stopping()

    previous = {number: signal.signal(number, stop) for number in _STOP_SIGNALS}
    try:
        while True:
            if (line := sweep.next_event(_PATIENCE_S)) is None:
                if time.monotonic() > deadline:
                    return outcome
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
