"""The process controls that Python's `os` lacks."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Container

libc = ctypes.CDLL(None, use_errno=True)

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_PR_SET_NO_NEW_PRIVS = 38


def checked(result: int) -> int:
    """The result of a C call, or its errno as an OSError."""
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def _prctl(option: int, value: int) -> None:
    checked(libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))))


def die_with_parent(by: signal.Signals = signal.SIGKILL) -> None:
    _prctl(_PR_SET_PDEATHSIG, by)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def renounce_privileges() -> None:
    _prctl(_PR_SET_NO_NEW_PRIVS, 1)


def child_alarm() -> tuple[int, int]:
    """A pipe that becomes readable when a child ends. A pidfd would need Linux 5.3."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return reader, writer


def forget_child_alarm(alarm: tuple[int, int]) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.set_wakeup_fd(-1)
    for fd in alarm:
        os.close(fd)


def kill_children(spare: Container[int] = ()) -> None:
    """Kills and reaps them, and then the orphans that a subreaper inherits from them."""
    while doomed := [pid for pid in _children() if pid not in spare]:
        for pid in doomed:
            os.kill(pid, signal.SIGKILL)
        for pid in doomed:
            os.waitpid(pid, 0)


def _children() -> list[int]:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return []
    children = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as stat:
            if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children
