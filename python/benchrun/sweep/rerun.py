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
    method = method_words(options, quick=quick)
    return command("--row", str(row.suite.path), *cell_values(row, impl), *method)


def method_words(options: Options, *, quick: bool) -> list[str]:
    """The options that decide how a cell runs."""
    words = ["--quick" if quick else "--full"]
    words += [f"--{key}={options.overrides[key]}" for key in _REPEATED if key in options.overrides]
    return words + ["--confine"] * options.confine


def command(*words: str) -> str:
    """`benchrun WORDS`, for any shell."""
    return shlex.join([*_inherited(), sys.executable, "-m", "benchrun", *words])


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
