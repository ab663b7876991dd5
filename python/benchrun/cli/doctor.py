"""`benchrun doctor`: what would stop or disturb a sweep here, and what to do about it."""

import platform
import sys
from collections import Counter
from collections.abc import Iterator, Sequence

from benchrun import _core
from benchrun.cli.arguments import new_parser
from benchrun.errors import demand_working_folder
from benchrun.machine.doctor import gpus, host, libraries, toolchain
from benchrun.machine.doctor.finding import Finding
from benchrun.text import counted, printable

_DESCRIPTION = """\
Checks torch, Triton, the driver, the cards, the C compiler, the host and the bundled kernels, and
gives a remedy for each thing that would stop a sweep (a problem) or disturb one (a warning). It
changes no setting."""


def main(argv: Sequence[str]) -> int:
    epilog = "exit status: 1 if there is a problem, and otherwise 0"
    new_parser("doctor", _DESCRIPTION, epilog=epilog).parse_args(argv)
    demand_working_folder()
    counts = Counter[str]()
    for finding in _examine():
        counts[finding.level] += 1
        print(printable(f"{finding.level:<8} {finding.topic:<9} {finding.text}"), flush=True)
        if finding.remedy:
            print(printable(f"{'':<18} remedy: {finding.remedy}"))
    print(f"\n{counted(counts['problem'], 'problem')}, {counted(counts['warning'], 'warning')}")
    return int(counts["problem"] > 0)


def _examine() -> Iterator[Finding]:
    """The libraries go last: their trial loads the host and the card, which are read at rest."""
    yield Finding("benchrun", _core.VERSION)
    yield Finding("python", f"{platform.python_version()} at {sys.executable}")
    yield from host.examine()
    cards, driver = gpus.find_cards()
    yield driver
    yield from gpus.examine(cards)
    yield from toolchain.examine(has_card=bool(cards))
    yield from libraries.examine(has_card=bool(cards))
