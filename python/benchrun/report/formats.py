"""Every format that a run can be written in."""

import json
from typing import TextIO

from benchrun.store.run import Run


def write(run: Run, form: str, stream: TextIO) -> None:
    json.dump({"run": run.header, "cells": run.cells}, stream, allow_nan=False)
    stream.write("\n")
