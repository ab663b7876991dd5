"""The fork server: pays for the imports once, and forks a keeper for each cell.

It never starts CUDA or runs a torch op. After either, a forked child is broken or hangs.
"""

import contextlib
import gc
import os
import select
import socket

from .. import linux
from ..channel import PROTOCOL, Descriptors, write_line
from . import keeper, locks, sandbox


def serve(preload: str) -> None:
    linux.die_with_parent()
    linux.adopt_orphans()
    requests = socket.socket(fileno=os.dup(0))
    if select.select([requests], [], [], 0)[0]:
        return  # the runner went first: it sends nothing before our greeting
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.environ["PATH"] = sandbox.search_path()
    sandbox.pin_compile_caches()
    gc.disable()  # collections take a tenth of torch's import, and free about 1 MiB
    _import(preload)
    gc.freeze()  # or a cell's first collection would copy every page of these modules
    gc.enable()
    alarm = linux.child_alarm()
    write_line(requests.fileno(), PROTOCOL)
    keepers: set[int] = set()
    while True:
        if alarm[0] in select.select([requests.fileno(), alarm[0]], [], [])[0]:
            os.read(alarm[0], 4096)
            _reap(keepers, os.WNOHANG)
            continue
        request, fds, _, _ = socket.recv_fds(requests, 1, len(Descriptors._fields))
        if not request:
            _reap(keepers, 0)
            os._exit(0)
        pid = os.fork()
        if pid == 0:
            requests.close()
            linux.forget_child_alarm(alarm)
            keeper.keep(Descriptors(*fds))
        keepers.add(pid)
        for fd in fds:
            os.close(fd)


def _import(preload: str) -> None:
    if preload == "none":
        return
    from ..timers import events, graph  # noqa: F401

    locks.preload()
    with contextlib.suppress(ImportError):
        import triton.language
        import triton.runtime.cache

        if preload == "cuda":
            triton.runtime.cache.triton_key()  # hashes all of Triton: half a second


def _reap(keepers: set[int], flags: int) -> None:
    """A keeper that was killed leaves its cell's processes to us."""
    for pid in list(keepers):
        ended, status = os.waitpid(pid, flags)
        if ended:
            keepers.remove(pid)
            if status:
                linux.kill_children(spare=keepers)
