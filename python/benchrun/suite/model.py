"""A suite once it is read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

Params: TypeAlias = Mapping[str, Any]

TIMERS = ("graph", "events", "wall")
CACHES = ("cold", "warm")


@dataclass(frozen=True)
class Settings:
    """The keys that `[run]` and `[[bench]]` share. None leaves the choice to the runner."""

    timeout_s: float = 600.0
    memory_limit_bytes: int | None = None
    seed: int = 0
    timer: str | None = None
    cache: str | None = None
    warmup: int | None = None
    samples: int | None = None
    inner: int | None = None
    repeats: int = 1
    pythonpath: tuple[Path, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Workload:
    """A function in a file (an absolute path) or in a module (a dotted name)."""

    source: Path | str
    function: str


@dataclass(frozen=True)
class Layout:
    """How reports arrange a bench: an axis to spread across columns, and one to summarise."""

    spread: str | None = None
    summarize: str | None = None


@dataclass(frozen=True)
class Axis:
    """Each point sets one parameter, or several if the axis is a list of tables."""

    name: str
    points: tuple[Params, ...]


@dataclass(frozen=True, eq=False)
class Bench:
    """One workload function with its grid. Its settings include those of `[run]`."""

    name: str
    workload: Workload
    impls: tuple[str, ...]
    baseline: str
    params: Params
    axes: tuple[Axis, ...]
    exclude: tuple[Params, ...]
    quick: Mapping[str, Any]
    impl_env: Mapping[str, Mapping[str, str]]
    settings: Settings
    layout: Layout


@dataclass(frozen=True, eq=False)
class Suite:
    """One TOML file. `path` is absolute; `prepare` is a shell command, run in its folder."""

    name: str
    path: Path
    text: str
    device: str | None
    prepare: str | None
    benches: tuple[Bench, ...]


@dataclass(frozen=True, slots=True)
class Row:
    """One point of a bench's grid, with the impls that run on it."""

    suite: Suite
    bench: Bench
    params: Params
    impls: tuple[str, ...]
