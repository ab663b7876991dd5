"""Checked, paired, crash-proof benchmarks for GPU kernels."""

from typing import TYPE_CHECKING

from benchrun.case import Case, Skip

if TYPE_CHECKING:
    from os import PathLike

    import polars

__all__ = ["Case", "Skip", "load"]


def load(folder: "str | PathLike[str]") -> "polars.DataFrame":
    """A run's cells, one to a row, with a column for each parameter and each metric.

    A damaged line is left out, with a warning. A folder that is not a run, or that is of a newer
    format version, raises `benchrun.errors.BenchrunError`.
    """
    from benchrun.frame import read_frame  # every cell imports this package, and none needs polars

    return read_frame(folder)
