"""What names a cell, and when two are the same one."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

Params: TypeAlias = Mapping[str, Any]
Key: TypeAlias = tuple[str, str, str, Hashable]


@dataclass(frozen=True, slots=True)
class Cell:
    """One impl on one row."""

    suite: str
    bench: str
    impl: str
    params: Params

    @property
    def key(self) -> Key:
        """Equal for the same cell in any run."""
        return (self.suite, self.bench, self.impl, identity(self.params))


def identity(value: Any) -> Hashable:
    """Equal for values, or tables of them, that are the same: 1 is 1.0, but is not true."""
    if isinstance(value, list):
        return tuple(map(identity, value))
    if isinstance(value, dict):
        return frozenset((key, identity(element)) for key, element in value.items())
    if isinstance(value, bool):
        return (bool, value)
    return value  # type: ignore[no-any-return]
