"""How to run a sweep. Each option is listed once, for the command and for `benchrun.run` alike."""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from benchrun.errors import BenchrunError
from benchrun.model.suite import CACHES, TIMERS, Bench, Settings
from benchrun.suite.grid import parse_shard
from benchrun.suite.quantities import parse_duration, parse_size
from benchrun.suite.values import MAX_INTEGER


@dataclass(frozen=True)
class Options:
    command: Sequence[str] = ()
    """How the sweep was asked for, as `run.json` is to show it."""
    out: Path | None = None
    resume: bool = False
    retry_failed: bool = False
    shard: tuple[int, int] | None = None
    sets: Sequence[str] = ()
    tune: bool = False
    overlap: int | None = None
    """None leaves it to the device."""
    allow_mixed_devices: bool = False
    device: str | None = None
    quick: bool | None = None
    """None leaves it to the device."""
    baseline: str | None = None
    tuned: Path | None = None
    confine: bool = False
    script_args: Sequence[str] = ()
    explain: bool = False
    counters: Sequence[str] | None = None
    """ncu's metrics. If it is empty, the default ones."""
    strict: bool = False
    overrides: Mapping[str, Any] = field(default_factory=dict)
    """Fields of `Settings`, which win over the suite's."""

    def settings(self, bench: Bench) -> Settings:
        return replace(bench.settings, **self.overrides)


@dataclass(frozen=True)
class Option:
    """`--name` to the command, and `name`, with underscores, to `benchrun.run`."""

    name: str
    help: str
    metavar: str | None = None
    """None for a switch, or where there are `choices`."""
    parse: Callable[[str], Any] = str
    """Raises ValueError."""
    choices: Sequence[str] | None = None
    renamed: str | None = None
    may_be_bare: bool = False
    """Whether it may come with no value, which is then as an empty one."""

    @property
    def is_switch(self) -> bool:
        return self.metavar is None and self.choices is None

    @property
    def target(self) -> str:
        """The field of `Options` or `Settings` that it sets."""
        return self.renamed or self.name.replace("-", "_")


def at_least(least: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) < MAX_INTEGER:
            raise ValueError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parse


def _parse_metrics(text: str) -> list[str]:
    metrics = [word.strip() for word in text.split(",") if word.strip()]
    for metric in metrics:
        if not re.fullmatch(r"[a-z]\w*__[\w.]+", metric):
            raise ValueError(f"{metric!r} is not a metric of ncu's, such as dram__bytes_read.sum")
    return metrics


FOLDER_OPTIONS = (
    Option("out", "default: a new folder under results/", "DIR", Path),
    Option("resume", "run only what --out lacks, or what has changed"),
    Option("retry-failed", "with --resume: run failed cells again"),
    Option("shard", "run part I of N, from 1", "I/N", parse_shard),
)
GRID_OPTIONS = (
    Option(
        "set",
        "select benches, impls or tables, or replace an axis; repeatable",
        "NAME=V[,V...]",
        renamed="sets",
    ),
    Option("repeats", "run each row in N sets of processes", "N", at_least(1)),
    Option("tune", "try each case's candidates, and time the fastest"),
    Option("overlap", "prepare N rows at once (a GPU's default: up to 6)", "N", at_least(1)),
    Option("allow-mixed-devices", "accept cards of different models"),
)
CELL_OPTIONS = (
    Option("device", "auto (default), cpu, cuda, cuda:N[,N...] or cuda:all", "DEVICE"),
    Option("quick", "the small grid, briefly sampled; the default on a CPU, or under --watch"),
    Option("full", "the whole grid; a GPU's default"),
    Option("baseline", "compare with this impl, in place of the suite's baseline", "IMPL"),
    Option(
        "timeout",
        'for each cell, such as "90s" or "2min"',
        "T",
        parse_duration,
        renamed="timeout_s",
    ),
    Option(
        "memory-limit",
        'host memory of each cell, such as "16GiB"',
        "SIZE",
        parse_size,
        renamed="memory_limit_bytes",
    ),
    Option("seed", "for the random generators (default 0)", "N", at_least(0)),
    Option("timer", "on a GPU (default graph)", choices=TIMERS),
    Option("cache", "the GPU's L2 at each call (default cold)", choices=CACHES),
    Option("warmup", "extra untimed passes before sampling", "N", at_least(0)),
    Option("samples", "take exactly N samples", "N", at_least(1)),
    Option("inner", "make exactly N calls in each sample", "N", at_least(1)),
    Option("tuned", "use the winners that a --tune run saved", "PATH", Path),
    Option("confine", "no TCP, and no writes but to scratch and caches"),
    Option("script-args", "a script's own arguments; or put them after --", "WORDS", shlex.split),
    Option("explain", "list what each call launches, and say what limits it"),
    Option(
        "counters",
        "--explain, with hardware counters from ncu",
        "METRIC,...",
        _parse_metrics,
        may_be_bare=True,
    ),
    Option("strict", "new, guarded inputs for each timed call, and answers from another process"),
)


def to_options(parsed: Mapping[str, Any], command: Sequence[str]) -> Options:
    """From each option's value by its `target`. None and False are options not given."""
    given = {name: value for name, value in parsed.items() if value is not None}
    given = {name: value for name, value in given.items() if value is not False}
    if "tune" in given and "tuned" in given:
        raise BenchrunError("--tune searches, and --tuned uses an earlier search; give one of them")
    if "retry_failed" in given and "resume" not in given:
        raise BenchrunError("--retry-failed needs --resume")
    if "full" in given and given.setdefault("quick", False):
        raise BenchrunError("--quick is the small grid, and --full the whole one; give one of them")
    if "counters" in given:
        given["explain"] = True

    def taken_by(kind: type[Options | Settings]) -> dict[str, Any]:
        return {each.name: given[each.name] for each in fields(kind) if each.name in given}

    return Options(command, overrides=taken_by(Settings), **taken_by(Options))
