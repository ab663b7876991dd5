"""The options that the commands which run cells have in common."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchrun.errors import BenchrunError
from benchrun.suite.grid import parse_shard
from benchrun.suite.model import CACHES, TIMERS, Settings
from benchrun.suite.quantities import parse_duration, parse_size
from benchrun.suite.values import MAX_INTEGER
from benchrun.sweep.options import Options

RUN_FORMATS = ("table", "markdown", "csv", "json")


def new_parser(command: str, description: str, **more: Any) -> argparse.ArgumentParser:
    """Abbreviations are off, since any new option could break one."""
    return argparse.ArgumentParser(
        prog=f"benchrun {command}".strip(),
        description=description,
        allow_abbrev=False,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        **more,
    )


def parsed_by(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """An argparse type that keeps the ValueError's own message."""

    def convert(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def at_least(least: int) -> Callable[[str], Any]:
    def parse(text: str) -> int:
        if not text.strip().isdecimal() or not least <= int(text) < MAX_INTEGER:
            raise ValueError(f"{text!r} is not a whole number of {least} or more")
        return int(text)

    return parsed_by(parse)


def add_cell_options(parser: argparse.ArgumentParser) -> None:
    """Those that make sense for one cell, too."""
    add = parser.add_argument_group("how each cell runs").add_argument
    add("--device", help="auto (default), cpu, cuda, cuda:N[,N...] or cuda:all")
    size = parser.add_mutually_exclusive_group().add_argument
    quick: dict[str, Any] = {"dest": "quick", "action": "store_const"}
    size("--quick", const=True, help="the small grid, briefly sampled; a CPU's default", **quick)
    size("--full", const=False, help="the whole grid; a GPU's default", **quick)
    add(
        "--timeout",
        dest="timeout_s",
        metavar="T",
        type=parsed_by(parse_duration),
        help='for each cell, such as "90s" or "2min"',
    )
    add(
        "--memory-limit",
        dest="memory_limit_bytes",
        metavar="SIZE",
        type=parsed_by(parse_size),
        help='host memory of each cell, such as "16GiB"',
    )
    add("--seed", metavar="N", type=at_least(0), help="for the random generators (default 0)")
    add("--timer", choices=TIMERS, help="on a GPU (default graph)")
    add("--cache", choices=CACHES, help="the GPU's L2 at each call (default cold)")
    add("--warmup", metavar="N", type=at_least(0), help="extra untimed passes before sampling")
    add("--samples", metavar="N", type=at_least(1), help="take exactly N samples")
    add("--inner", metavar="N", type=at_least(1), help="make exactly N calls in each sample")
    add("--tuned", metavar="PATH", type=Path, help="use the winners that a --tune run saved")
    add("--confine", action="store_true", help="no TCP, and no writes but to scratch and caches")


def add_grid_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what runs").add_argument
    add(
        "--set",
        dest="sets",
        metavar="NAME=V[,V...]",
        action="append",
        help="select benches, impls or tables, or replace an axis; repeatable",
    )
    add("--repeats", metavar="N", type=at_least(1), help="run each row in N sets of processes")
    add("--tune", action="store_true", help="try each case's candidates, and time the fastest")
    add("--allow-mixed-devices", action="store_true", help="accept cards of different models")


def add_shard_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--shard", metavar="I/N", type=parsed_by(parse_shard), help="run part I of N, from 1"
    )


def to_options(args: argparse.Namespace) -> Options:
    given = {name: value for name, value in vars(args).items() if value is not None}
    if given.get("tune") and "tuned" in given:
        raise BenchrunError("--tune searches, and --tuned uses an earlier search; give one of them")
    names = Options.__dataclass_fields__.keys() & given.keys()
    overrides = {name: given[name] for name in Settings.__dataclass_fields__ if name in given}
    return Options(overrides=overrides, **{name: given[name] for name in names})
