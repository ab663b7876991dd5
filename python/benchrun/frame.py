"""A run as a polars frame, for `benchrun.load`."""

import contextlib
import json
import warnings
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from benchrun.report.flat import FIELDS, flatten
from benchrun.store.run import read_run

_SCALARS = {str: pl.String(), int: pl.Int64(), float: pl.Float64(), bool: pl.Boolean()}
_LISTS = {"samples_s": pl.List(pl.Float64), "warnings": pl.List(pl.String)}


def read_frame(folder: str | PathLike[str]) -> pl.DataFrame:
    run = read_run(Path(folder))
    for problem in run.problems:
        warnings.warn(problem, stacklevel=3)
    columns = flatten(run.cells)
    return pl.DataFrame({name: _series(name, values) for name, values in columns.items()})


def _series(name: str, values: list[Any]) -> pl.Series:
    """The fixed columns have the same type in every run, even where they are all null."""
    if name in _LISTS:
        return pl.Series(values, dtype=_LISTS[name], strict=False)
    if name in FIELDS and FIELDS[name] in _SCALARS:
        return pl.Series(values, dtype=_SCALARS[FIELDS[name]])
    if name not in FIELDS:
        with contextlib.suppress(TypeError):
            return pl.Series(values, dtype=_common_type(values), strict=False)
    texts = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pl.Series(texts, dtype=pl.String)


def _common_type(values: list[Any]) -> pl.DataType:
    """Raises TypeError where no one type holds them all unchanged."""
    kinds = {type(value) for value in values if value is not None}
    if kinds == {list}:
        return pl.List(_common_type([each for value in values for each in value or ()]))
    if kinds <= {int, float}:
        return pl.Int64() if kinds == {int} else pl.Float64()
    if kinds in ({str}, {bool}):
        return _SCALARS[kinds.pop()]
    raise TypeError
