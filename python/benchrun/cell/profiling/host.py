"""The host's time to launch a call, which a CUDA graph hides."""

import statistics

from .. import clock, cuda
from ..call import Call
from ..channel import Channel

_MOST_CALLS = 15
_SPAN_S = 5e-3
_LEAST_CALLS = 3  # the first must allocate, which can take milliseconds
_PATIENCE_S = 0.25


def report(call: Call, channel: Channel) -> float:
    """The median of a few calls, or fewer slow ones. Each finds the device idle."""
    if not cuda.is_active():
        return 0.0
    from ..timers.streams import launch_time

    start, times_s = clock.now(), [launch_time(call)]
    while len(times_s) < _MOST_CALLS:
        if clock.now() - start > (_PATIENCE_S if len(times_s) < _LEAST_CALLS else _SPAN_S):
            break
        times_s.append(launch_time(call))
    host_s = statistics.median_low(times_s)
    channel.facts(host_s=host_s / float(call.case.units))
    return host_s
