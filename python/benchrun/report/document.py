"""The `json` format: the whole run as one strict JSON document."""

import json
from typing import TextIO

from benchrun.report.benches import benches
from benchrun.report.summary import summarize
from benchrun.store.run import Run


def write(run: Run, stream: TextIO) -> None:
    summaries = list(filter(None, map(summarize, benches(run))))
    document = {"run": run.header, "cells": run.cells, "summaries": summaries}
    stream.write(json.dumps(document, allow_nan=False) + "\n")
