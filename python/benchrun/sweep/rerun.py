"""The shell command that runs one cell again."""

import shlex
import sys

from benchrun.suite.model import Row
from benchrun.suite.pick import cell_values
from benchrun.sweep.options import Options

_REPEATED = ("seed", "timer", "cache", "warmup", "samples", "inner")


def rerun_command(row: Row, impl: str, options: Options, *, quick: bool) -> str:
    """The core adds the device, and what the failure calls for, such as a candidate's config."""
    words = [sys.executable, "-m", "benchrun", "--row", str(row.suite.path)]
    words += [*cell_values(row, impl), "--quick" if quick else "--full"]
    words += [f"--{key}={options.overrides[key]}" for key in _REPEATED if key in options.overrides]
    return shlex.join(words + ["--confine"] * options.confine)
