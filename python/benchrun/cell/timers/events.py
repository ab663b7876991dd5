"""Device time with no graph. The device sleeps while the host queues the calls."""

from collections.abc import Callable

import torch

from .. import cuda
from ..call import Arguments, Call
from .device import DeviceTimer
from .streams import Streams
from .timer import Method

_OUR_LAUNCHES_S = 50e-6


class EventsTimer(DeviceTimer):
    name = "events"

    def __init__(
        self, call: Call, method: Method, streams: Streams, host_s: float, has_side_work: bool
    ) -> None:
        super().__init__(call, method, streams, host_s)
        self._has_side_work = has_side_work
        self.calibrate()

    def prepare(self) -> Arguments:
        arguments = self.call.arguments()
        torch.cuda.synchronize()
        return arguments

    def with_calls(self, arguments: Arguments) -> float:
        return self._time(lambda: self.call.fn(*arguments), self.host_s)

    def without_calls(self) -> float:
        return self._time(lambda: None, 0.0)

    def _time(self, work: Callable[[], object], host_s: float) -> float:
        def on_all_streams() -> None:
            self.streams.fork()
            work()
            self.streams.join()
            if not cuda.can_span_streams():
                torch.cuda.synchronize()

        def enqueue() -> None:
            self.streams.fork()
            self.sequence(on_all_streams if self._has_side_work else work, self.calls)
            self.streams.join()

        return self.streams.time(enqueue, (self.calls + 2) * (host_s + _OUR_LAUNCHES_S))
