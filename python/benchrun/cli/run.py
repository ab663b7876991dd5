"""`benchrun SUITE...`: the arguments of a sweep, and `--list`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchrun import _core
from benchrun.cli import COMMANDS, arguments
from benchrun.cli.streams import say
from benchrun.suite.values import to_word
from benchrun.text import printable

if TYPE_CHECKING:
    from benchrun.sweep.selection import Selection

_EPILOG = """other commands, each with its own --help:
{commands}
  python -m benchrun --row SUITE NAME=VALUE...   one cell, in this process, for a debugger

exit status: 0 if every cell is ok or skipped, 1 if one failed, 2 if the sweep could not go on"""


def parser() -> argparse.ArgumentParser:
    commands = "\n".join(f"  benchrun {name:<9} {what}" for name, what in COMMANDS.items())
    parser = arguments.new_parser(
        "",
        "Checks and times each cell of the suites, in a process of its own.",
        usage="benchrun SUITE... [options]",
        epilog=_EPILOG.format(commands=commands),
    )
    add = parser.add_argument
    add("suites", metavar="SUITE", nargs="+", help='a TOML file, or a bundled suite such as "kda"')
    add("--version", action="version", version=f"benchrun {_core.VERSION}")
    add("--list", action="store_true", help="print one line for each cell, and run nothing")
    add("--format", choices=arguments.RUN_FORMATS, default="table", help="of the results")
    add("--out", metavar="DIR", type=Path, help="default: a new folder under results/")
    add("--resume", action="store_true", help="run only what --out lacks, or what has changed")
    add("--retry-failed", action="store_true", help="with --resume: run failed cells again")
    arguments.add_shard_option(parser)
    arguments.add_grid_options(parser)
    arguments.add_cell_options(parser)
    return parser


def main(argv: Sequence[str]) -> int:
    command = parser()
    args = command.parse_intermixed_args(argv)
    if args.retry_failed and not args.resume:
        command.error("--retry-failed needs --resume")

    from benchrun.sweep.selection import Selection

    selection = Selection(args.suites, arguments.to_options(args))
    for note in selection.notes:
        say(note)
    if args.list:
        _list(selection)
        return 0

    from benchrun.cli.sweep import sweep

    return sweep(selection, args.out, args.format, resume=args.resume, retry=args.retry_failed)


def _list(selection: "Selection") -> None:
    # Rows share their values, and spelling one may take a TOML parse. By identity, as 1 == 1.0.
    spelt: dict[int, str] = {}

    def word(value: object) -> str:
        return spelt.get(id(value)) or spelt.setdefault(id(value), to_word(value))

    lines = []
    for row in (placed.row for placed in selection.rows):
        head = f"{row.suite.name} bench={word(row.bench.name)} impl="
        tail = "".join([f" {name}={word(value)}" for name, value in row.params.items()])
        lines += [f"{head}{word(impl)}{tail}\n" for impl in row.impls]
    sys.stdout.write(printable("".join(lines)))
