"""stdout and stderr, which may be closed, lost, or unable to spell µ. None of that ends a sweep."""

import io
import os
import select
import sys
from typing import Any

_STALL_S = 0.25


class _Forgiving(io.FileIO):
    is_hurried = False
    is_abandoned = False
    was_terminal = False
    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            # Never blocks in the write itself, which Python would take up again after a signal.
            while not self.is_abandoned:
                was_hurried = self.is_hurried
                if not select.select([], [self], [], _STALL_S)[1]:
                    self.is_abandoned = was_hurried
                elif (count := super().write(data[: select.PIPE_BUF])) is not None:
                    return count
        except OSError as error:
            if (
                self.fileno() == 1
                and not isinstance(error, BrokenPipeError)
                and not self.was_terminal
            ):
                self.failure = error
        return len(data)


def hurry() -> None:
    """We have been told to stop, so a reader that has stalled is no longer waited for."""
    _Forgiving.is_hurried = True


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
