"""Finds the processes of one test by a mark in their environment, which every descendant keeps."""

import contextlib
import os
import uuid
from pathlib import Path


def new_mark():
    return {"BENCHRUN_TEST_MARK": uuid.uuid4().hex}


def marked(mark):
    """The living ones. A zombie has no environment."""
    wanted, found = mark["BENCHRUN_TEST_MARK"].encode(), []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            if wanted in Path(f"/proc/{name}/environ").read_bytes():
                found.append(int(name))
    return found
