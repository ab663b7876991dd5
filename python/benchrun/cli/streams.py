"""stdout and stderr, which may be closed, lost, or unable to spell µ. None of that ends a sweep."""

import io
import os
import select
import sys
from typing import Any


class _Forgiving(io.FileIO):
    def write(self, data: Any) -> int:
        try:
            while (count := super().write(data)) is None:  # somebody has made it non-blocking
                select.select([], [self], [])
        except OSError as error:
            if (
                self.fileno() == 1
                and not isinstance(error, BrokenPipeError)
                and not self.was_terminal
            ):
                self.failure = error
            return len(data)
        return count

    was_terminal = False
    failure: OSError | None = None


def harden() -> None:
    for fd in range(3):
        try:
            os.fstat(fd)
        except OSError:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)  # or a result file gets it
    for fd, name in ((1, "stdout"), (2, "stderr")):
        raw = _Forgiving(fd, "w", closefd=False)
        raw.was_terminal = raw.isatty()
        encoding = getattr(getattr(sys, name), "encoding", "utf-8")
        stream = io.TextIOWrapper(io.BufferedWriter(raw), encoding, "backslashreplace")
        stream.reconfigure(line_buffering=True)
        setattr(sys, name, stream)


def stdout_failure() -> OSError | None:
    """Why results did not reach a file on stdout, as when its disk is full."""
    sys.stdout.flush()
    return getattr(getattr(sys.stdout.buffer, "raw", None), "failure", None)


def say(text: str, *, label: str = "note") -> None:
    from benchrun.text import printable

    print(f"benchrun: {label}: {printable(text)}", file=sys.stderr)
