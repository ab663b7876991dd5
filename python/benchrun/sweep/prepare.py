"""Runs a suite's `prepare` command."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from benchrun.cell.sandbox import search_path
from benchrun.errors import BenchrunError
from benchrun.suite.model import Suite

_SHOWN_BYTES = 4000


def prepare(suite: Suite, log: Path | None = None) -> None:
    """In the suite's folder, with the variables that all its benches share."""
    if suite.prepare is None:
        return
    shared = set.intersection(*(set(bench.settings.env.items()) for bench in suite.benches))
    try:
        with log.open("a+b") if log else tempfile.TemporaryFile() as output:
            start = output.tell()
            process = subprocess.Popen(
                suite.prepare,
                shell=True,
                cwd=suite.path.parent,
                env={**os.environ, "PATH": search_path(), **dict(shared)},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
            try:
                status = process.wait()
            except BaseException:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                raise
            output.seek(max(start, output.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            printed = output.read().decode(errors="replace").rstrip()
    except OSError as error:
        raise BenchrunError(f'{suite.path}: cannot run "prepare": {error}') from None
    if status:
        problem = f'{suite.path}: "prepare" ended with status {status}: {suite.prepare}'
        raise BenchrunError(f"{problem}\n{printed}".strip())
