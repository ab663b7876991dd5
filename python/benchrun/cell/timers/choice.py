"""The timer that was asked for, or the nearest one that is honest for this call."""

from collections.abc import Mapping
from typing import Any

from .. import cuda
from ..call import Call
from ..channel import Channel
from ..checks import arrays, inputs, outputs
from .timer import Method, Timer
from .wall import WallTimer


def choose(
    call: Call,
    spec: Mapping[str, Any],
    uncapturable: str | None,
    built_device_bytes: int,
    channel: Channel,
) -> Timer:
    on_host = Method(False, spec["inner"], spec["quick"])
    if not cuda.is_active():
        if spec["device"] == "cuda":
            channel.warn("it does not use the GPU, so the wall clock timed it; use --device cpu")
        return WallTimer(call, on_host, 0)
    method = Method(spec["cache"] != "warm", spec["inner"], spec["quick"])
    if spec["timer"] == "wall":
        wall = WallTimer(call, method, built_device_bytes)
        if wall.is_flushing_each:
            channel.warn(
                "it holds tensors outside `args`, or fails on copies of them, so each call was "
                "flushed and synchronised by itself; for back-to-back calls pass plain tensors in "
                "`args`, or use --cache warm"
            )
        return wall

    from .events import EventsTimer
    from .graph import GraphTimer, NothingCaptured
    from .streams import Streams, launch_time

    streams, host_s = Streams(), launch_time(call)
    has_side_work = streams.outlasts_current(call, host_s)
    if spec["timer"] != "events":
        if has_side_work:
            uncapturable = "it leaves work on a side stream, which is counted"
        if uncapturable is None:
            try:
                return GraphTimer(call, method, streams, host_s)
            except NothingCaptured:
                uncapturable = "it puts no work on the current stream"
                if not _touches_device(call):
                    channel.warn("it gives the GPU no work, so the wall clock timed it")
                    return WallTimer(call, on_host, 0)
        channel.warn(f"timed by events, since a CUDA graph cannot hold it: {uncapturable}")
    return EventsTimer(call, method, streams, host_s, has_side_work)


def _touches_device(call: Call) -> bool:
    """If not, the wall clock is safe either way: it waits for the device too."""
    values = [value for _, value in outputs.leaves(call.fn(*call.arguments()))]
    values += [value for _, _, value in inputs.find(call.args)]
    return any(map(arrays.is_on_device, values))
