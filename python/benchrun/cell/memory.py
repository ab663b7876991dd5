"""The memory that one call needs."""

import contextlib
import gc
import re
from typing import NamedTuple

from . import cuda, linux
from .call import Call


class Footprint(NamedTuple):
    host_bytes: int = 0
    device_bytes: int = 0


def in_use() -> Footprint:
    return Footprint(_status_bytes("VmRSS"), cuda.allocated_bytes())


def measure(call: Call, copies: Footprint) -> dict[str, int | None]:
    """The peaks of one warm call, less the `copies` that the checks hold."""
    gc.collect()
    with call.context():
        arguments = call.arguments()
        cuda.synchronize()
        if hasattr(linux.libc, "malloc_trim"):
            linux.libc.malloc_trim(0)  # or the call would grow into what the last one freed
        can_reset = _reset_peak()
        before = _status_bytes("VmRSS")
        cuda.reset_peak()
        result = call.fn(*arguments)
        cuda.synchronize()
        peak, device_peak = max(_status_bytes("VmHWM"), before), cuda.peak_bytes()
    del result
    return {
        "peak_rss_bytes": max(peak - copies.host_bytes, peak - before) if can_reset else None,
        "rss_delta_bytes": peak - before if can_reset else None,
        "peak_device_bytes": device_peak and max(device_peak - copies.device_bytes, 0),
    }


def _reset_peak() -> bool:
    with contextlib.suppress(OSError):
        with open("/proc/self/clear_refs", "w") as refs:
            refs.write("5")
        return True
    return False


def _status_bytes(name: str) -> int:
    with open("/proc/self/status", errors="replace") as status:
        found = re.search(rf"^{name}:\s*(\d+) kB", status.read(), re.MULTILINE)
    return int(found[1]) * 1024 if found else 0
