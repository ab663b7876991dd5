"""The `csv` format: one line for each cell, at full precision."""

import csv
from typing import TextIO

from benchrun.report.escaping import csv_field
from benchrun.report.flat import flatten
from benchrun.store.run import Run


def write(run: Run, stream: TextIO) -> None:
    columns = flatten(run.cells)
    del columns["samples_s"]
    columns["warnings"] = [" | ".join(each or ()) for each in columns["warnings"]]
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(map(csv_field, columns))
    writer.writerows(map(csv_field, row) for row in zip(*columns.values(), strict=True))
