"""Whether the graph that a stream is capturing ends with one of our kernels.

Ours let the next kernel start early. Behind one that does not, an overlapped launch gains nothing,
and in a graph it costs 0.1 to 0.4 µs on an H200. Both kinds of launch are right behind any kernel.
"""

import ctypes
import functools

_our_end: tuple[int, int] | None = None


def ends_with_ours(stream: int) -> bool:
    return _our_end is not None and _end(stream) == _our_end


def note_ours(stream: int) -> None:
    """Call it straight after a launch."""
    global _our_end
    _our_end = _end(stream)


def _end(stream: int) -> tuple[int, int] | None:
    """The capture's number and the node that the next launch will follow, if there is just one."""
    status, number, count = ctypes.c_int(), ctypes.c_uint64(), ctypes.c_size_t()
    nodes = ctypes.POINTER(ctypes.c_void_p)()
    outputs = (None if x is None else ctypes.byref(x) for x in (status, number, None, nodes, count))
    failed = _driver().cuStreamGetCaptureInfo_v2(ctypes.c_void_p(stream), *outputs)
    return None if failed or count.value != 1 else (number.value, nodes[0])


@functools.cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")
