"""The shell command that runs one cell again."""

import functools
import os
import shlex
import sys

from benchrun.suite.model import Row
from benchrun.suite.pick import cell_values
from benchrun.sweep import environment
from benchrun.sweep.options import Options

_REPEATED = ("seed", "timer", "cache", "warmup", "samples", "inner")


def rerun_command(row: Row, impl: str, options: Options, *, quick: bool) -> str:
    """The core adds the device, and what the failure calls for, such as a candidate's config."""
    words = [*_inherited(), sys.executable, "-m", "benchrun", "--row", str(row.suite.path)]
    words += [*cell_values(row, impl), "--quick" if quick else "--full"]
    words += [f"--{key}={options.overrides[key]}" for key in _REPEATED if key in options.overrides]
    return shlex.join(words + ["--confine"] * options.confine)


@functools.cache
def _inherited() -> list[str]:
    """The variables that bear on a result, which the shell that gets the command may lack."""
    variables = environment.variables()
    if folders := variables.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, folders.split(os.pathsep)))
    # Container images describe themselves in a dozen such as CUDA_VERSION.
    settings = (f"{k}={v}" for k, v in variables.items() if not k.endswith("_VERSION"))
    words = list(filter(str.isprintable, settings))
    return ["env", *words] if words else []
