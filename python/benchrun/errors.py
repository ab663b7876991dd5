"""The runner's own trouble. A cell's failure is a result, never an exception."""


class BenchrunError(Exception):
    """A command cannot start or go on. The message names the input, the problem and the remedy."""
