"""Every format that a run can be written in."""

import importlib
from typing import TextIO

from benchrun.store.run import Run

FORMATS = {
    "table": "terminal",
    "markdown": "markdown",
    "csv": "spreadsheet",
    "json": "document",
    "html": "html",
    "junit": "junit",
    "gbench": "gbench",
    "github-action": "github_action",
    "bencher": "bencher",
}
"""Each one's module, which has a `write(run, stream)` and is imported only when it is used."""


def write(run: Run, form: str, stream: TextIO) -> None:
    importlib.import_module(f"benchrun.report.{FORMATS[form]}").write(run, stream)
