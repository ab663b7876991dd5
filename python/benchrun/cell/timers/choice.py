"""The timer that was asked for, or the nearest one that is honest for this call."""

from collections.abc import Mapping
from typing import Any

from .. import cuda
from ..call import Call
from ..channel import Channel
from ..checks.values import arrays, inputs, outputs
from .timer import Method, Timer
from .wall import WallTimer


def choose(
    call: Call,
    spec: Mapping[str, Any],
    uncapturable: str | None,
    built_device_bytes: int,
    host_s: float,
    channel: Channel,
    *,
    is_moved: bool,
) -> Timer:
    on_host = Method(False, spec["inner"], spec["quick"], is_moved)
    if not cuda.is_active():
        if spec["device"] == "cuda":
            channel.warn("it does not use the GPU, so the wall clock timed it; use --device cpu")
        return WallTimer(call, on_host, 0)
    method = Method(spec["cache"] != "warm", spec["inner"], spec["quick"], is_moved)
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
    from .streams import Streams

    streams = Streams()
    has_side_work = call.traits.is_deferred or streams.outlasts_current(call, host_s)
    if spec["timer"] == "events":
        return EventsTimer(call, method, streams, host_s, has_side_work)
    uncapturable = _obstacle(call, has_side_work, is_moved) or uncapturable
    is_idle = False
    if uncapturable is None:
        try:
            return GraphTimer(call, method, streams, host_s)
        except NothingCaptured:
            uncapturable, is_idle = "it puts no work on the current stream", True
    if (is_idle or call.traits.is_foreign) and not _touches_device(call):
        channel.warn("it gives the GPU no work, so the wall clock timed it")
        return WallTimer(call, on_host, 0)
    channel.warn(f"timed by events, since a CUDA graph cannot hold it: {uncapturable}")
    timer = EventsTimer(call, method, streams, host_s, has_side_work)
    timer.shows_host = streams.is_waited_for(call, host_s)
    return timer


def _obstacle(call: Call, has_side_work: bool, is_moved: bool) -> str | None:
    """What rules a graph out before a capture is tried, since a failed one costs new processes."""
    if call.traits.is_foreign:
        return "its arrays are not torch's"
    if call.traits.runs_retained_graph:
        return "its backward pass runs on the stream of the forward pass that the build made"
    if has_side_work:
        return "it leaves work on a side stream, which is counted"
    if is_moved and call.traits.changes_fields:
        return "--strict must restore the attributes of `args` that it changes"
    return None


def _touches_device(call: Call) -> bool:
    """If not, the wall clock is safe either way: it waits for the device too."""
    values = [arrays.adopted(value) for _, value in outputs.leaves(call.fn(*call.arguments()))]
    values += [each.value for each in inputs.find(call.args)]
    return any(map(arrays.is_on_device, values))
