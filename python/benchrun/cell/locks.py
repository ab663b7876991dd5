"""Makes the lock on a torch extension's build survive the death of its holder.

torch's `FileBaton` is a file that exists while somebody builds, so a killed builder blocks all
later ones for ever. A cell marks the baton as benchrun's, and holds an flock beside it, which the
kernel lets go at death. A marked baton with a free flock is stale. Triton takes no lock, and
Inductor's are flocks already.
"""

import contextlib
import fcntl
import os
import sys
import time
from typing import Any

from .channel import Channel

_MARK = b"benchrun"
_LIST = ".benchrun-locks"


def guard(channel: Channel, scratch: str) -> None:
    if (module := sys.modules.get("torch.utils.file_baton")) is None:
        return
    baton = module.FileBaton
    try_acquire, release = baton.try_acquire, baton.release

    def acquire(self: Any) -> bool:
        """Never False: a waiter would take a build that was cut short for a finished one."""
        path = os.path.abspath(self.lock_file_path)
        with open(os.path.join(scratch, _LIST), "ab") as held:
            held.write(os.fsencode(path) + b"\0")
        if channel.is_ours:
            channel.send("waiting", on=True)
        self.guard = _take_guard(path, 0)
        while not try_acquire(self):  # somebody outside benchrun is building
            time.sleep(self.wait_seconds)
        os.write(self.fd, _MARK)
        if channel.is_ours:
            channel.send("waiting", on=False)
        return True

    def release_both(self: Any) -> None:
        release(self)
        os.close(self.guard)

    baton.try_acquire, baton.release = acquire, release_both


def clear_left_behind(scratch: str) -> None:
    """Removes a dead cell's batons, which would also block the user's own scripts."""
    with contextlib.suppress(OSError), open(os.path.join(scratch, _LIST), "rb") as held:
        for path in filter(None, held.read().split(b"\0")):
            with contextlib.suppress(OSError):
                os.close(_take_guard(os.fsdecode(path), fcntl.LOCK_NB))


def _take_guard(path: str, flags: int) -> int:
    guard = os.open(f"{path}.benchrun", os.O_CREAT | os.O_RDWR, 0o666)
    try:
        fcntl.flock(guard, fcntl.LOCK_EX | flags)
    except BlockingIOError:
        raise
    except OSError:
        return guard  # a file system with no locks, where stale cannot be told from held
    with contextlib.suppress(FileNotFoundError), open(path, "rb") as baton:
        if baton.read() == _MARK:
            os.remove(path)
    return guard
