"""`benchrun SUITE...`: the arguments of a sweep, and `--list`."""

import argparse
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from benchrun import _core
from benchrun.cli import COMMANDS, arguments
from benchrun.cli.streams import say
from benchrun.model.suite import Suite
from benchrun.suite.values import to_word
from benchrun.sweep.options import FOLDER_OPTIONS, Options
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
        usage="benchrun SUITE... [options] [-- script arguments]",
        epilog=_EPILOG.format(commands=commands),
    )
    add = parser.add_argument
    kinds = 'a TOML file, a triton.testing script, or a bundled suite such as "kda"'
    add("suites", metavar="SUITE", nargs="+", help=kinds)
    add("--version", action="version", version=f"benchrun {_core.VERSION}")
    add_sweep_options(parser)
    return parser


def add_sweep_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--list", action="store_true", help="print one line for each cell, and run nothing")
    add("--watch", action="store_true", help="stay, and run again what each edit changes")
    add("--format", choices=arguments.RUN_FORMATS, default="table", help="of the results")
    arguments.add_options(parser, FOLDER_OPTIONS)
    arguments.add_grid_options(parser)
    arguments.add_cell_options(parser)


def main(argv: Sequence[str]) -> int:
    args = parser().parse_intermixed_args(argv)
    options = arguments.to_options(args, *argv)

    from benchrun.sweep.suites import load_suites

    return carry_out(lambda: load_suites(args.suites, options), args, options)


def carry_out(
    load: Callable[[], Sequence[Suite]], args: argparse.Namespace, options: Options
) -> int:
    """Does what the sweep's options ask, and returns the exit status. `load` gives its suites."""
    from benchrun.sweep.selection import Selection

    if args.watch and options.quick is None and not options.resume:
        say("under --watch the default is --quick, the small grid; --full runs it all")
        options = replace(options, quick=True)

    if args.list:
        _list(Selection(load(), options), args.format)
        return 0

    if args.watch:
        from benchrun.cli import watch

        watch.main(load, getattr(args, "suites", ()), options, args.format)

    from benchrun.cli.listener import showing
    from benchrun.sweep.run import sweep

    with showing(args.format) as listener:
        return int(sweep(load(), options, listener).has_failure)


def _list(selection: "Selection", form: str) -> None:
    for note in selection.notes:
        say(note)
    if form != "table":
        from benchrun.report import listing

        listing.write([placed.row for placed in selection.rows], form, sys.stdout)
        return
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
