"""The options that `compare`, `ab` and `history` share."""

import argparse
import contextlib
import io
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from benchrun.cli.arguments import parsed_by
from benchrun.cli.report import deliver
from benchrun.store.run import HEADER, JOURNAL

_FORMATS = ("table", "markdown", "json", "html")
_BY_SUFFIX = {".md": "markdown", ".json": "json", ".html": "html"}


def add_verdict_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--threshold",
        metavar="PERCENT",
        type=parsed_by(_fraction),
        default=0.05,
        help="the least change that counts (default 5)",
    )
    add("--format", choices=_FORMATS, help="default: what --output's suffix implies, or else table")
    add("--output", metavar="FILE", type=parsed_by(_file), help="write here instead of to stdout")


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="go on though the device, timer or cache differs"
    )


def answer(args: argparse.Namespace, write: Callable[[str, TextIO], None]) -> None:
    """Calls `write` with the format and the stream that the options ask for."""
    if args.output is None:
        write(args.format or "table", sys.stdout)
        return
    text = io.StringIO()
    write(args.format or _BY_SUFFIX.get(args.output.suffix.lower(), "table"), text)
    deliver(text.getvalue(), args.output)


def _file(text: str) -> Path:
    path = Path(text)
    if path.name in (HEADER, JOURNAL) and path.exists():
        raise ValueError(f"{text} is a run's own file; choose another name")
    if path.is_dir():
        raise ValueError(f"{text} is a folder; name a file")
    return path


def _fraction(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) < math.inf:
            return percent / 100
    raise ValueError(f"{text!r} is not a percentage of 0 or more, such as 5 or 2.5")
