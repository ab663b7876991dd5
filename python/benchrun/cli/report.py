"""`benchrun report DIR`: a run's results in any format, from its folder alone."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from benchrun.cli import arguments
from benchrun.cli.streams import say
from benchrun.errors import BenchrunError
from benchrun.report.formats import FORMATS, write
from benchrun.store.run import HEADER, JOURNAL, salvage
from benchrun.text import counted

_BY_SUFFIX = {".md": "markdown", ".csv": "csv", ".json": "json", ".html": "html", ".xml": "junit"}


def _parser() -> argparse.ArgumentParser:
    parser = arguments.new_parser(
        "report",
        "Writes a run's results, finished or not. It runs nothing.\n"
        "Failed cells do not change the exit status.",
    )
    add = parser.add_argument
    add("folder", metavar="DIR", type=Path, help="a run's folder")
    add("--format", choices=FORMATS, help="default: what --output's suffix implies, or else table")
    add("--output", metavar="FILE", type=Path, help="write here instead of to stdout")
    return parser


def main(argv: Sequence[str]) -> int:
    args = _parser().parse_args(argv)
    output: Path | None = args.output
    run, fault = salvage(args.folder)
    if output and any(_same(output, args.folder / name) for name in (HEADER, JOURNAL)):
        raise BenchrunError(f"--output {output}: this is the run's own file; choose another name")
    for problem in run.problems:
        say(problem, label="warning")
    if left := run.missing:
        say(f"{args.folder} is unfinished: it has no result for {counted(left, 'cell')}")
    if fault:
        run.problems.insert(0, fault)
    if output is None:
        write(run, args.format or "table", sys.stdout)
    else:
        text = io.StringIO()
        write(run, args.format or _BY_SUFFIX.get(output.suffix.lower(), "table"), text)
        deliver(text.getvalue(), output)
    if fault:
        raise BenchrunError(f"{fault}\nthe report holds what could be read of {JOURNAL} alone")
    return 0


def deliver(text: str, output: Path | None) -> None:
    """Writes to `--output`, making its folder if need be, or else to stdout."""
    if output is None:
        sys.stdout.write(text)
        return
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise BenchrunError(f"--output {output}: {error.strerror}") from None


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
