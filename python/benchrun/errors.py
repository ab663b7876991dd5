"""The runner's own trouble. A cell's failure is a result, never an exception."""

import os


class BenchrunError(Exception):
    """A command cannot start or go on. The message names the input, the problem and the remedy."""


def demand_working_folder() -> None:
    """Paths are resolved against it, and torch cannot be imported without it."""
    try:
        os.getcwd()
    except FileNotFoundError:
        raise BenchrunError("the working folder has been deleted; cd to one that exists") from None
