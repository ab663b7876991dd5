"""The options that `compare`, `ab` and `history` share."""

import argparse
import contextlib
import math

from benchrun.cli import output
from benchrun.cli.arguments import parsed_by

_FORMATS = ("table", "markdown", "json", "html")


def add_verdict_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        metavar="PERCENT",
        type=parsed_by(_fraction),
        default=0.05,
        help="the least change that counts (default 5)",
    )
    output.add_options(parser, _FORMATS)


def add_force_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--force", action="store_true", help="go on though the device, timer or cache differs"
    )


def _fraction(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 <= (percent := float(text.removesuffix("%"))) < math.inf:
            return percent / 100
    raise ValueError(f"{text!r} is not a percentage of 0 or more, such as 5 or 2.5")
