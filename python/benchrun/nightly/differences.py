"""What differs between two runs, other than their results."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from benchrun.errors import BenchrunError
from benchrun.store.run import Record
from benchrun.text import counted

_ENVIRONMENT = (
    *("device", "driver", "cuda", "torch", "triton", "numpy", "python"),
    *("interpreter", "host", "platform", "cores"),
)
_METHOD = {"device": "the device", "timer": "the timer", "cache": "the cache mode"}


def table_in(header: Mapping[str, Any], name: str) -> dict[str, Any]:
    found = header.get(name)
    return found if isinstance(found, dict) else {}


def environment_changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """From two headers, as in "torch 2.11.0 to 2.12.0"."""
    before, after = _circumstances(old), _circumstances(new)
    return [
        f"{name} {_shown(before.get(name))} to {_shown(after.get(name))}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]


def method_changes(pairs: Iterable[tuple[Record, Record]]) -> list[str]:
    """The reasons why these cells' times do not measure the same thing."""
    counts = Counter(
        f"{title} was {old[name]} and is {new[name]}"
        for old, new in pairs
        for name, title in _METHOD.items()
        if old.get(name) and new.get(name) and old[name] != new[name]
    )
    return [f"{change}, in {counted(count, 'cell')}" for change, count in counts.items()]


def vet_methods(pairs: Iterable[tuple[Record, Record]], *, force: bool) -> list[str]:
    """Raises unless like is compared with like. Under `force` it returns a warning instead."""
    if not (changes := "; ".join(method_changes(pairs))):
        return []
    if not force:
        raise BenchrunError(f"the two cannot be compared: {changes}; to go on, add --force")
    return [f"Not like with like: {changes}."]


def _circumstances(header: Mapping[str, Any]) -> dict[str, Any]:
    environment, selection = table_in(header, "environment"), table_in(header, "selection")
    cards = environment.get("devices")
    uuids = [c.get("uuid") for c in cards if isinstance(c, dict)] if isinstance(cards, list) else []
    return {
        **{name: environment.get(name) for name in _ENVIRONMENT},
        "card": ", ".join(map(str, filter(None, uuids))) or None,
        "benchrun": header.get("benchrun"),
        **table_in(environment, "variables"),
        "grid": "quick" if selection.get("quick") else "full",
        "--tune": "on" if selection.get("tune") else None,
        **table_in(selection, "overrides"),
    }


def _shown(value: object) -> str:
    return "unset" if value is None else str(value) or '""'
