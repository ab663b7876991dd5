"""Brings a round's cells to one CPU core. Cores differ in speed, and each would keep its own."""

import contextlib
import os
import time

_PARALLEL = 1.25


class Cores:
    """Made just before the first sample."""

    def __init__(self) -> None:
        self._process_s, self._thread_s = time.process_time(), time.thread_time()

    def move_to(self, core: int | None) -> None:
        """It is not pinned there, or the threads and processes that it starts would be too."""
        allowed = os.sched_getaffinity(0)
        if core in allowed and not self._is_parallel():
            with contextlib.suppress(OSError):  # a seccomp filter may forbid it
                os.sched_setaffinity(0, {core})
                os.sched_setaffinity(0, allowed)

    def _is_parallel(self) -> bool:
        """Its caller could then land on the core of one of its own workers."""
        own_s = time.thread_time() - self._thread_s
        return time.process_time() - self._process_s > _PARALLEL * own_s
