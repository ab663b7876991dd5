"""`benchrun.run`."""

import os
import sys
from typing import Unpack

from benchrun.api.keywords import Keywords, to_options
from benchrun.api.results import Run
from benchrun.errors import BenchrunError, demand_working_folder
from benchrun.report.progress import Progress
from benchrun.sweep.run import sweep
from benchrun.sweep.suites import load_suites


def run(*suites: str | os.PathLike[str], **options: Unpack[Keywords]) -> Run:
    """Checks and times each cell of the suites, each a path or a bundled name.

    The options are the command's, spelt with underscores, and `set` may be a dict. Progress goes
    to stderr. A cell's failure is a result; `benchrun.Error` says that the sweep cannot go on.
    """
    if not suites or not all(isinstance(suite, str | os.PathLike) for suite in suites):
        raise BenchrunError(
            'give each suite as an argument: a path, or a bundled name such as "kda"'
        )
    demand_working_folder()
    names = [os.fspath(suite) for suite in suites]
    chosen = to_options(options, ["benchrun", *names])
    with Progress(sys.stderr) as progress:
        return Run(sweep(load_suites(names, chosen), chosen, progress))
